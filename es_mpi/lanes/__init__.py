"""The `simd` engine: whole episodes in vector lanes, a lane each."""
