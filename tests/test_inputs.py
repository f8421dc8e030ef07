"""What `predict` finds in the folders and files that it is given."""

import subprocess
import sys

import pytest
from helpers import write
from studies import au_table

import jaxau
from jaxau import InputError
from jaxau.cli.options import METHODS_HELP
from jaxau.io import read_study


def found(folder, **options):
    return [source.path.relative_to(folder).as_posix() for source in read_study(folder, **options)]


def test_a_folder_gives_its_recordings_and_not_what_lies_beside_them(tmp_path):
    for name in ("p10.MOV", "p2.mp4", "day2/p3.avi", "._p2.mp4", "p2.review.mp4", "p2.eaf", ".trash/x.mp4"):
        write(tmp_path / name, "")
    for name in ("p2.csv", "p2.landmarks.csv", "traces.csv"):
        au_table(tmp_path / name)
    write(tmp_path / "study.csv", "recording,time\np2.mp4,1\n")
    write(tmp_path / "coding.csv", "frame,AU12_phase\n0,apex\n")
    write(tmp_path / "notes.txt", "Filmed in March.")
    assert found(tmp_path) == ["day2/p3.avi", "p2.mp4", "p10.MOV", "traces.csv"]


def test_folders_of_images(tmp_path):
    for name in ("a/1.png", "b/1.png", "b/times.csv"):
        write(tmp_path / name, "frame,x\n0,1\n")
    assert found(tmp_path / "b") == found(tmp_path / "b", fps=25) == ["."]
    (tmp_path / "b" / "times.csv").unlink()
    assert found(tmp_path) == ["a", "b"]
    write(tmp_path / "c.mp4", "")
    assert found(tmp_path, fps=25) == ["a", "b", "c.mp4"]
    with pytest.warns(UserWarning, match="passed over"):
        assert found(tmp_path) == ["c.mp4"]
    with pytest.raises(InputError, match="holds no video"):
        read_study(write(tmp_path / "empty" / "a.doc", "").parent)


def test_options_fill_what_a_manifest_leaves_open_and_frames_are_no_manifest(tmp_path):
    write(tmp_path / "a.mp4", ""), write(tmp_path / "b.mp4", "")
    manifest = write(tmp_path / "m.csv", "recording,fps,face,labels\na.mp4,10,0,not yet.eaf\nb.mp4,,,\n")
    assert [(s.fps, s.face) for s in read_study(manifest, fps=30, face="all")] == [(10, 0), (30, "all")]
    frames = write(tmp_path / "t.csv", "recording,time,x\n" + "".join(f"a.mp4,{t},1\n" for t in range(9)))
    assert [source.path for source in read_study(frames)] == [frames]


def test_help_version_and_a_mistyped_path_never_load_jax(tmp_path):
    program = """
import sys
from jaxau.cli.main import main
for line in sys.argv[1:]:
    sys.argv = ["jaxau", *line.split()]
    try:
        main()
    except SystemExit as ended:
        print(ended.code)
assert "jax" not in sys.modules
"""
    lines = ["--version", "--help", "train --help", "predict no.mp4 --out o", "summarise no.csv --out o"]
    lines += [f"{command} no.csv --task phase --out o" for command in ("train", "evaluate")]
    ran = subprocess.run([sys.executable, "-c", program, *lines], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.startswith(f"jaxau {jaxau.__version__}\n") and ran.stdout.count("no such file") == 4
    assert not list(tmp_path.iterdir())


def test_the_help_lists_every_method():
    assert all(f"For {task}: {', '.join(names)}." in METHODS_HELP for task, names in jaxau.METHODS.items())
