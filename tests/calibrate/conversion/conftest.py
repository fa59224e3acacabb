import pytest

from ood_edge.calibrate import Survey

DEPLOYMENTS = """Ridge survey
deploymentID;Folder;latitude;longitude;deploymentStart;deploymentEnd
may;a;-46,5;7,25;2026-05-01 08:00+02:00;2026-05-31T18:00+02:00
june;a;-46,5;7,25;2026-06-01T00:00Z;2026-06-30T18:00Z
rest;.;-46;8;2026-05-01T00:00-05:00;2026-07-01T00:00-05:00
"""


@pytest.fixture
def survey(tmp_path):
    (tmp_path / "d.csv").write_text(DEPLOYMENTS)
    (tmp_path / "n.csv").write_text(
        "label,scientificName,observationType\nDent,Vulpes vulpes\nhiker,,Human\n"
        "fox,Vulpes vulpes\ndeer,Cervus\N{NO-BREAK SPACE}elaphus"
    )
    return Survey(tmp_path / "d.csv", tmp_path / "n.csv", "Ridge", "Station", "targeted")
