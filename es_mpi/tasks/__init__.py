"""Tasks as traced code. One definition serves both the `compiled` and the `simd` engine."""
