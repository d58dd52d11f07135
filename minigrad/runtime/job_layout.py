"""Where things stand in the tables of integers that kernels take as their argument. Both sides read it from here."""

# A program is a list of stages, ended by 0. A stage is a kernel's address, the length of its job, and that job: the
# table that the kernel is called with.
STAGE = 2

# A product C (M, N) = A (M, K) @ B (K, N). Strides count bytes. B_COLUMN is 0 when B is already packed.
# The parity of ROUND, which counts the steps, says from which end a packed B is read.
A, A_ROW, A_COLUMN, B, B_ROW, B_COLUMN, C, C_ROW, M, K, N, ROWS_EACH, COLUMNS_EACH, ADDING, ROUND = range(15)
DEPTH = 352  # a product adds up this many terms at a time

# A repeat. Its stages follow these, and then its moves: pairs of an entry of its job and what each round adds to it.
# Each round takes ROUND_TIME from the countdown, whose address is COUNTDOWN. When that runs out, it looks for signals.
# If TEST is not 0, a round is run only while the integer at that address is not 0 either.
ROUNDS, FLUSHES, FIRST_MOVE, END_OF_MOVES, REPEAT_HEADER, COUNTDOWN, ROUND_TIME, FILLS_TAPE, TEST, REPEATED = range(10)
BETWEEN_SIGNALS = 10**8  # nanoseconds, as the linker estimates them

# Tasks to share among the threads: each is the kernel, called with the job that follows and the task's number.
BOARD, TASKS, TASK_KERNEL, TASK_HEADER, TASK_JOB = range(5)

# A call of the Python function CALLED, which is given the address of FIRST_ARRAY. Those of its arrays stand from
# there on. The first six entries are the addresses of functions in Python's C API.
ENSURE_GIL, RELEASE_GIL, AS_INT, CALL_ONE, DROP, CLEAR_ERROR, CALLED, CALL_HEADER, FIRST_ARRAY = range(9)
CALLING_FUNCTIONS = (
    *("PyGILState_Ensure", "PyGILState_Release", "PyLong_FromVoidPtr"),
    *("PyObject_CallOneArg", "Py_DecRef", "PyErr_Clear"),
)

# The board that threads share. Counters that they fight over have a cache line to themselves.
YIELD, NAP, NAP_TIME = range(3)
TAKEN, KERNEL, JOB, COUNT, UNCLAIMED, FLUSHING = range(8, 14)
UNFINISHED = 24
BOARD_SIZE = 32

# A call: the address of the program's template, that of the arena, and those of the inputs and outputs.
# The template is the table's length, the number of addresses in it, the table, and for each address a pair: its entry,
# and the entry of the call that is to be added to it. The table is copied to the start of the arena, and run there.
TEMPLATE, ARENA, ARRAYS = range(3)

# The table's header. A kernel sets the alarm where NumPy would have raised an error. The call is stopped once a
# signal's handler has raised one. The last four are the addresses of functions in Python's C API.
ALARM, STOPPED, CALLER, THREAD_STATE, THIS_THREAD, GIVE_GIL, TAKE_GIL, CHECK_SIGNALS = range(8)
PYTHON_FUNCTIONS = "PyGILState_GetThisThreadState", "PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals"
FIRST_COUNTDOWN, OVERFLOW, FIRST_STAGE = 8, 9, 16  # a repeat sets OVERFLOW, and the alarm, when its tape is too small
TAPE_IS_FULL = -1  # the alarm that a call then gives back
