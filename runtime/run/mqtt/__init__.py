"""Publishing a results file to an MQTT 5 broker."""

from ood_edge.runtime.run.mqtt.broker import Broker
from ood_edge.runtime.run.mqtt.publisher import Publisher

__all__ = ["Broker", "Publisher"]
