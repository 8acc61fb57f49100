"""What readers and training share: building a problem, progress, and sweeps' names. No MPI."""
