"""The faults that a live run reports: to systemd, MQTT, Prometheus, the PLC and the screen."""

from typing import NamedTuple


class Alarm(NamedTuple):
    text: str
    """For the operator."""
    stops_inspection: bool = False


# A PLC knows them by their place here, so a new one goes last.
ALARMS = {
    "source_down": Alarm("No pictures from a camera. Check its power and cable.", True),
    "backend_down": Alarm("The model has failed. Restart the station.", True),
    "disk_full": Alarm("Results cannot be recorded. Free some disk space.", True),
    "silence": Alarm("No picture has come for a long time. Check the camera."),
    "drift": Alarm("Far more parts look unfamiliar than usual. Check them, then lens and light."),
    "not_kept": Alarm("Some pictures of rejects were not saved. Check the disk."),
    "keep_full": Alarm("There is no more room for pictures of rejects."),
    "bundle_unusable": Alarm("A changed model cannot be loaded. The old one is still in use."),
}


def stops_inspection(alarms: list[str]) -> bool:
    return any(ALARMS[name].stops_inspection for name in alarms)
