"""The handshake with a PLC, over Modbus TCP. Needs the `modbus` extra."""

import logging

from ood_edge.runtime.errors import require_extra

require_extra("modbus", ("pymodbus",), "Modbus needs")

# It logs each broken frame and failed connection, with a dump of the last ones.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
