"""The kinds of value in a traced program, and the operations on them."""

from enum import IntEnum, auto


class Kind(IntEnum):
    """In the order of promotion: an operation on two kinds works on the later one."""

    FLAG = auto()
    """One truth for the whole vector."""
    MASK = auto()
    """A truth per lane."""
    INDEX = auto()
    """One integer for the whole vector."""
    INTEGER = auto()
    """An integer per lane, of as many bits as a real. It wraps around, as numpy's do."""
    REAL = auto()


class Op(IntEnum):
    ADD = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    """Of integers, towards zero. So goes the remainder."""
    REMAINDER = auto()
    NEGATE = auto()
    FMA = auto()
    ABS = auto()
    SQRT = auto()
    RINT = auto()
    FLOOR = auto()
    POWER_OF_TWO = auto()
    EXPONENT = auto()

    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SHIFT_RIGHT_LOGICAL = auto()

    SELECT = auto()
    ANY = auto()
    CONVERT = auto()
    """To the next kind, from a flag to a mask, or from a real to an integer."""
    SINGLE = auto()
    """Rounds to float32."""

    # The C library's, for an exact program.
    SIN = auto()
    COS = auto()
    POW_SQUARE = auto()
    POWF_SQUARE = auto()

    LOAD = auto()
    STORE = auto()
    LOAD_AT = auto()
    """From a port: (its name, a traced row, a constant to add to that row)."""
    STORE_AT = auto()
    LOAD_SHARED = auto()
    """Likewise, from a port whose entries the lanes share."""
    LOOK_UP = auto()
    """Likewise, from a table that the lanes share."""
    CALL = auto()


FLAG, MASK, INDEX, INTEGER, REAL = Kind
