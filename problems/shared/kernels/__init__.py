"""Kernel functions and kernel matrices, shared by the kernel machines."""
