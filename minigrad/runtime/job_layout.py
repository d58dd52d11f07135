"""Where things stand in the tables of integers that kernels take as their argument. Both sides read it from here."""

# A program is a list of stages, ended by 0. A stage is a kernel's address, the length of its job, and that job: the
# table that the kernel is called with.
STAGE = 2

# A product C (M, N) = A (M, K) @ B (K, N). Strides count bytes. B_COLUMN is 0 when B is already packed.
# The parity of ROUND, which counts the steps, says from which end a packed B is read.
A, A_ROW, A_COLUMN, B, B_ROW, B_COLUMN, C, C_ROW, M, K, N, ROWS_EACH, COLUMNS_EACH, ADDING, ROUND = range(15)
DEPTH = 352  # a product adds up this many terms at a time

# A repeat. Its stages follow these, and then its moves: pairs of an entry of its job and what each round adds to it.
ROUNDS, FLUSHES, FIRST_MOVE, END_OF_MOVES, REPEATED = range(5)

# Tasks to share among the threads: each is the kernel, called with the job that follows and the task's number.
BOARD, TASKS, TASK_KERNEL, TASK_JOB = range(4)

# The board that threads share. Counters that they fight over have a cache line to themselves.
YIELD, NAP, NAP_TIME = range(3)
TAKEN, KERNEL, JOB, COUNT, UNCLAIMED, FLUSHING = range(8, 14)
UNFINISHED = 24
BOARD_SIZE = 32

# A call: the address of the program's template, that of the arena, and those of the inputs and outputs.
# The template is the table's length, the number of addresses in it, the table, and for each address a pair: its entry,
# and the entry of the call that is to be added to it. The table is copied to the start of the arena, and run there.
TEMPLATE, ARENA, ARRAYS = range(3)
ALARM, FIRST_STAGE = 0, 16  # in the table. A kernel sets the alarm where NumPy would have raised an error.
