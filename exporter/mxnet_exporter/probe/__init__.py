"""The only code that touches MXNet, NVML or psutil. It sends window records onward, and nothing else."""
