"""Names for what an array holds. Each has a dtype, so mypy also tells keys from slots from masks.

A name says what one entry is. Which thing an entry belongs to ("by visitor", "by pair") is for the docstring.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.uint64]  # hashes of visitors, accounts, tokens and so on, the same in every process
Slots: TypeAlias = NDArray[np.signedinteger[Any]]  # the places that an `Index` gave to keys, in this process only
Indices: TypeAlias = NDArray[np.signedinteger[Any]]  # positions in another array
Counts: TypeAlias = NDArray[np.signedinteger[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]  # whole numbers of any other meaning, such as labels or packed bits
Mask: TypeAlias = NDArray[np.bool_]
TimesUs: TypeAlias = NDArray[np.int64]  # microseconds since 1970, in UTC
Days: TypeAlias = NDArray[np.integer[Any]]  # UTC days since 1970
Floats: TypeAlias = NDArray[np.floating[Any]]
FeatureRows: TypeAlias = NDArray[np.float32]  # a row for each pair, and a column for each feature
Predicates: TypeAlias = NDArray[np.uint16]  # a row for each pair, and a column for each predicate, in fixed point
Rows: TypeAlias = NDArray[np.void]  # records of a structured dtype, which the docstring or the name gives
Texts: TypeAlias = NDArray[np.object_]  # each a `str` or None
Bytes: TypeAlias = NDArray[np.uint8]
Array: TypeAlias = NDArray[Any]  # only for code that works on arrays of any kind
