"""Semi-infinite linear programs, solved by generating the columns of their dual."""
