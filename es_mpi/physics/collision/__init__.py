"""Finds each lane's contacts: bounds and simple shapes in lanes, and the rest by MuJoCo's own colliders."""
