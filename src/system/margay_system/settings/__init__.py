"""The system settings: what a valid document is, and how it is kept."""

from ..errors import Refusal as SettingsError
from .document import Document, validate

__all__ = ["Document", "SettingsError", "validate"]
