import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.cli.shell import ROOT


def test_the_wheel_has_every_file_of_the_page(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    source = ROOT / "src"
    wanted = {str(path.relative_to(source)) for path in source.glob("muster/web/static/**/*.*")}
    with zipfile.ZipFile(wheel) as archive:
        assert {"muster/web/static/index.html"} <= wanted <= set(archive.namelist())
