"""Interlock from Python 3.11: `Checkout` blocks, and `AsyncCheckout` is for asyncio."""

from . import errors, types
from ._asyncio import AsyncCheckout
from ._base import Section
from ._blocking import Checkout
from .errors import InterlockError

__all__ = ["AsyncCheckout", "Checkout", "InterlockError", "Section", "errors", "types"]
