"""A Python client for a bpserve service."""

from bpserve.client.client import Client
from bpserve.client.errors import BpserveError, StatusError, TransportError

__all__ = ["BpserveError", "Client", "StatusError", "TransportError"]
