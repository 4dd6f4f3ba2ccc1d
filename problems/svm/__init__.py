"""The kernel support vector machine, by generating support vectors."""
