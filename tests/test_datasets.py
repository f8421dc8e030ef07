"""The licence-gated datasets' readers and the papers' scripts, on synthetic trees in the same layout."""

import av
import numpy as np
import pandas as pd
import paper_bosphorus
import paper_mmi
import pytest
from helpers import portrait, write
from PIL import Image
from scipy.io import savemat

import jaxau
from jaxau import InputError, synthetic
from jaxau.io import datasets


def write_avi(path, images):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, options={"b": "4M"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def stills(person, count):
    """Drawn faces with AU12 at levels 1 to 5 in turn: level, image, points."""
    levels = np.arange(person, person + count) % 5 + 1
    return (
        (level, *drawn)
        for level, drawn in zip(levels, synthetic.face_frames(np.random.default_rng(person), {"AU12": levels}))
    )


def shape(points, size, lip):
    full = np.zeros((size, 2))
    full[36:42], full[42:48], full[lip] = points
    return full


def bosphorus(root, people, count):
    listing = ["FACS codes", ""]
    labels = [f"{side} {eye} eye corner" for eye in ("left", "right") for side in ("Outer", "Inner")] + [
        "Upper lip inner middle"
    ]
    for person in range(people):
        for i, (level, image, points) in enumerate(stills(person, count)):
            name = f"bs{person:03}/bs{person:03}_LFAU_12_{i}"
            rows = "\n".join(f"{x} {y}" for x, y in points[[1, 1, 0, 0, 2]])
            write(
                root / f"{name}.lm2",
                "# comment\n5 landmarks\n\nLabels:\n" + "\n".join(labels) + f"\n\n2D Image coordinates:\n{rows}\n",
            )
            Image.fromarray(image).save(root / f"{name}.png")
            listing.append(f"{name[6:]}   ->  V12{' ABCDE'[level]}+63")
    return write(root / "facscodes" / "facscodes.lst", "\n".join(listing))


def ckplus(root):
    for i, (level, image, points) in enumerate(stills(9, 6)):
        name = f"S777/00{i}/S777_00{i}_00000014"
        write(root / f"FACS/{name}_facs.txt", f"   6.0e+00   0.0e+00\n   1.2e+01   {level:e}\n")
        write(
            root / f"Landmarks/{name}_landmarks.txt", "".join(f"   {x:e}   {y:e}\n" for x, y in shape(points, 68, 62))
        )
        Image.fromarray(image).save(write(root / f"cohn-kanade-images/{name}.png", ""))
    return root / f"FACS/{name}_facs.txt"


def mmi(root, people):
    """A real photograph whose eyes are shaded over as a stand-in for AU46."""
    for person in range(people):
        level, images = np.interp(np.arange(40), np.array([9, 15, 22, 29]) + person, [0, 0.6, 0.6, 0]), []
        for shade in level:
            images.append(portrait().copy())
            images[-1][76:90, 68:90] = images[-1][76:90, 68:90] * (1 - shade) + 150 * shade
        stem = root / f"Sessions/{person + 7}/S00{person}-001"
        write_avi(stem.with_suffix(".avi"), images)
        marks = "".join(
            f'\n<Marker Type="{kind}" Frame="{frame + person}"/>'
            for kind, frame in ((2, 16), (1, 11), (3, 24), (0, 30))
        )
        write(stem.with_name("session.xml"), '<session><track view="0"/></session>')
        path = write(
            stem.with_name(f"{stem.name}-oao_aucs.xml"),
            f'<Root><ActionUnit Number="46{"LR"[person % 2]}">{marks}</ActionUnit></Root>',
        )
    return path


def test_the_intensity_papers_script(tmp_path):
    bosphorus(tmp_path / "b", 4, 10)
    ckplus(tmp_path / "c")
    paper_bosphorus.main([str(tmp_path / "b"), "--ckplus", str(tmp_path / "c"), "--out", str(tmp_path / "out")])
    for name, methods in (("bosphorus", 4), ("ckplus", 3)):
        table = pd.read_csv(tmp_path / "out" / name / "table.csv")
        assert len(table) == methods and (table.pcc > 70).all() and table.published_pcc.notna().all()
        assert (tmp_path / "out" / name / "nodes_per_au.png").exists() and (
            tmp_path / "out" / name / "pcc_by_au.png"
        ).exists()
    first = jaxau.features.extract(datasets.read_ckplus(tmp_path / "c"), jaxau.features.Gabor.paper()).recordings[0]
    assert first.subject == "S777" and first.labels["AU12_intensity"] == 5 and np.isnan(first.labels["AU6_intensity"])


@pytest.mark.filterwarnings("ignore:.*better than chance", "ignore:.*stopped at its limit")
def test_the_phase_papers_script(tmp_path):
    mmi(tmp_path / "m", 3)
    assert datasets.read_mmi(tmp_path / "m")[0].labels.columns["AU46_phase"][[9, 10, 15, 23, 29]].tolist() == [
        0,
        1,
        2,
        3,
        0,
    ]
    paper_mmi.main([str(tmp_path / "m"), "--folds", "3", "--out", str(tmp_path / "out")])
    table = pd.read_csv(tmp_path / "out" / "table1.csv").set_index(["source", "method"])
    assert table.AU46["jaxau", "lap-kcorf"] > 0.6 and table.AU46["published", "lap-kcorf"] == 0.62 and len(table) == 6
    assert {"table2.csv", "f1_by_phase.png", "region_weights.png"} <= {
        file.name for file in (tmp_path / "out").iterdir()
    }


def test_disfa(tmp_path):
    levels, images, points = zip(*stills(0, 6))
    write_avi(tmp_path / "Videos_LeftCamera/LeftVideoSN099_comp.avi", [np.dstack([image] * 3) for image in images[:5]])
    path = write(
        tmp_path / "ActionUnit_Labels/SN099/SN099_au12.txt",
        "".join(f"{i + 1},{level}\r\n" for i, level in enumerate(levels)),
    )
    for i in (0, 1, 3, 4, 5):
        savemat(
            write(tmp_path / f"Landmark_Points/SN099/tmp_frame_lm/l0{i + 1:04}_lm.mat", ""),
            {"pts": shape(points[i], 66, 61)},
        )
    (found,) = jaxau.features.extract(datasets.read_disfa(tmp_path))
    assert found.labels["AU12_intensity"].tolist() == list(levels[:5]) and found.face.tolist() == [
        True,
        True,
        False,
        True,
        True,
    ]
    write(path, "1,0\n3,0\n")
    with pytest.raises(InputError, match=r"au12\.txt, line 2: expected frame 2"):
        datasets.read_disfa(tmp_path)


@pytest.mark.parametrize(
    ("build", "read", "old", "new", "line"),
    [
        (lambda root: bosphorus(root, 1, 2), datasets.read_bosphorus, "V12B", "Q12B", 4),
        (ckplus, datasets.read_ckplus, "1.2e+01", "1.2e+01 4", 2),
        (lambda root: mmi(root, 1), datasets.read_mmi, 'Type="3"', 'Type="7"', 4),
    ],
)
def test_a_reader_stops_at_the_file_and_line(build, read, old, new, line, tmp_path):
    path = build(tmp_path)
    write(path, path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{path.name}, line {line}:"):
        read(tmp_path)
