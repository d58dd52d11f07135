"""Where things stand in the tables of integers that kernels take as their argument. Both sides read it from here."""

# A product C (M, N) = A (M, K) @ B (K, N). Strides count bytes. B_COLUMN is 0 when B is already packed.
# REVERSED, which flips at each step, says from which end a packed B is read.
A, A_ROW, A_COLUMN, B, B_ROW, B_COLUMN, C, C_ROW, M, K, N, ROWS_EACH, COLUMNS_EACH, ADDING, REVERSED = range(15)
PRODUCT_FIELDS = 15
DEPTH = 352  # a product adds up this many terms at a time

# The board that threads share. Counters that they fight over have a cache line to themselves.
SHARE, YIELD, NAP, NAP_TIME = range(4)
TAKEN, KERNEL, JOB, COUNT, UNCLAIMED = 8, 9, 10, 11, 12
UNFINISHED = 24
BOARD_SIZE = 32

# A task of a compiled cell begins with these. WRAP masks the step of a carry: 1 for two copies, or -1 for a tape.
# FAR says that the tapes and sequences are too large for the caches, CARRY_WANTED that the first state learns.
ROWS, STEPS, SPAN, CHUNKS, WRAP, FAR, CARRY_WANTED, TASK_FIELDS = range(8)

COPY, ZERO, SUM, ADD, CHECK = range(5)  # the kinds of chore

STAGE = 4  # entries before a stage's own table: the board, the kernel, the number of tasks, the table's length
