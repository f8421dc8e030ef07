"""Labels of every kind, manifests, and the ELAN round trip."""

import numpy as np
import pympi
import pytest
from helpers import traces, write, write_tables
from hypothesis import given
from hypothesis import strategies as st

import jaxau
from jaxau import InputError, Recording
from jaxau.io import read_labels, read_manifest
from jaxau.io.elan import eaf_bytes
from jaxau.io.facs import parse_facs
from jaxau.io.labels import label_columns

TEN = Recording.of(np.zeros(10), fps=10, name="clip", subject="s1")
EVENT = "0012230000"


def spelled(path, column="AU12_phase", recording=TEN, **options):
    return "".join(
        "." if np.isnan(v) else str(int(v)) for v in label_columns(read_labels(path), recording, **options)[column]
    )


def eaf(tiers, origin=0):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{i}" TIME_VALUE="{i * 100 - origin}"/>' for i in range(11))
    header = f'<HEADER><MEDIA_DESCRIPTOR MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"/></HEADER>'
    slots += '<TIME_SLOT TIME_SLOT_ID="tx"/>'
    return f"<ANNOTATION_DOCUMENT>{header}<TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"


def tier(name, *marks, parent=""):
    def mark(i, first, second, value):
        kind, links = "ALIGNABLE", f'TIME_SLOT_REF1="t{first}" TIME_SLOT_REF2="t{second}"'
        if parent:
            kind, links = "REF", f'ANNOTATION_REF="{first}"' + (f' PREVIOUS_ANNOTATION="{second}"' if second else "")
        value = f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>"
        return (
            f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="{name}{i}" {links}>{value}</{kind}_ANNOTATION></ANNOTATION>'
        )

    return f'<TIER TIER_ID="{name}" PARENT_REF="{parent}">{"".join(mark(i, *m) for i, m in enumerate(marks))}</TIER>'


PHASED = tier("AU12", (2, 3, "onset"), (3, 5, "Apex"), (5, 6, "offset"))
BORIS = '{"behaviors_conf":{"0":{"code":"AU12","type":"State event"}},"observations":{"o":{"events":[%s]}}}'
EDGES = [
    (0.2, "onset", "START"),
    (0.3, "onset", "STOP"),
    (0.3, "apex", "START"),
    (0.5, "apex", "STOP"),
    (0.5, "offset", "START"),
    (0.6, "offset", "STOP"),
]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("l.csv", "Frame;au 12 Phase\n2;Onset \n3;APEX\n4;\n0;neutral\n", "0.12......"),
        (
            "l.csv",
            "frame,AU012_phase\n" + "".join(f"{i + 1},{jaxau.PHASES[int(c)]}\n" for i, c in enumerate(EVENT)),
            EVENT,
        ),
        ("l.csv", "au,start,end,phase\nAU12,0.2,0.3,onset\n12,0.3,0.5,apex\nau 12,0.5,0.6,offset\n", EVENT),
        ("l.csv", "au,start_ms,apex_start_ms,apex_end_ms,end_ms\n1+L12C,200,300,500,600\n", EVENT),
        ("l.csv", "AU,Onset Frame,Apex Frame,Offset Frame\n12,2,3,5\n", "0012330000"),
        (
            "l.csv",
            "recording,au,start,end,phase\nclip.mp4,AU12,.2,.4,apex\nother,AU12,.5,.9,apex\nclip.mp4,coded,.1,.6,\n",
            ".02200....",
        ),
        ("l.csv", "au,start,end,phase\nAU12,0,.2,neutral\nAU12,.2,.4,onset\n", "0011......"),
        ("l.csv", "facs,start,end\n12,0.2,0.6\n", "0044440000"),
        (
            "l.txt",
            '"AU12"\t"P"\t"0.2"\t"0.3"\t"0.1"\t"onset"\nAU12\tP\t0.3\t0.5\t0.2\tapex\nAU12\tP\t0.5\t0.6\t0.1\toffset\nspeech\tP\t0.0\t1.0\t1.0\thi\n',
            EVENT,
        ),
        ("l.txt", "AU12\t\t00:00:00.200\t200\t00:00:00.400\t400\tapex\n", "0022000000"),
        ("l.txt", "Begin Time - msec\tEnd Time - msec\tAU12\tAU4\n200\t400\tapex\t\n", "0022000000"),
        (
            "l.tsv",
            "Subject\tBehavior\tModifiers\tStart (s)\tStop (s)\ns1\tAU12\tapex|C\t0.2\t0.4\ns2\tAU12\tapex\t0.5\t0.7\n",
            "0022000000",
        ),
        (
            "l.tsv",
            "Observation id\tx\n\nTime\tBehavior\tModifier 1\tStatus\n"
            + "".join(f"{t}\tAU12\t{p}\t{s}\n" for t, p, s in EDGES),
            EVENT,
        ),
        ("l.boris", BORIS % ",".join(f'[{t},"","AU12","{p}|None",""]' for t, p, _ in EDGES), EVENT),
        ("l.eaf", eaf(PHASED), EVENT),
        ("l.eaf", eaf(PHASED).replace('"AU121"', '"AU120"'), EVENT),
        ("l.eaf", eaf(PHASED, origin=200), EVENT),
        ("l.eaf", eaf(PHASED + tier("Coded", (0, 8, ""))), "00122300.."),
        ("l.eaf", eaf(tier("AU12", (2, "x", "onset"), ("x", 6, "offset"))), "0011330000"),
        (
            "l.eaf",
            eaf(
                tier("AU12", (2, 8, ""))
                + tier("phase", ("AU120", "", "onset"), ("AU120", "phase0", "apex"), parent="AU12")
            ),
            "0011122200",
        ),
        (
            "l.eaf",
            eaf(tier("FACS", (2, 4, "6+12B")) + tier("phase", ("FACS0", "", "apex"), parent="FACS")),
            "0022000000",
        ),
    ],
)
def test_phase_labels(name, text, expected, tmp_path):
    assert spelled(write(tmp_path / name, text)) == expected


def test_intensity_labels(tmp_path):
    path = tmp_path / "l.csv"
    assert spelled(write(path, "frame,AU12_intensity\n0,0\n1,c\n2,4.0\n"), "AU12_intensity") == "034......."
    write(path, "facs,start,end\n1+2+L12C,0.2,0.4\n12,0.5,0.6\n")
    assert spelled(path, "AU12_intensity") == "00330.0000" and spelled(path, "AU1_phase") == "0044000000"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "frame,AU12_phase\n0,neutral\n1,apx\n", "line 3, column AU12_phase: 'apx' is not a phase"),
        ("l.csv", "frame,AU12_intensity\n0,9\n", "not an intensity"),
        ("l.csv", "frame,AU12_phase\n0,neutral\n14,apex\n", "up to frame 14, but clip ends at frame 9"),
        ("l.csv", "au,start,end\n12,200,600\n", "lies outside clip"),
        ("l.csv", "au,start,end,phase\n12,0,.5,onset\n12,.2,.6,apex\n", "line 3: overlaps"),
        ("l.csv", "au,start,end\n12,.5,.2\n", "ends before it starts"),
        ("l.csv", "au,start,end\n12,0,.2\n12x,.3,.5\n", "line 3.*not a FACS score"),
        ("l.eaf", eaf(tier("AU12", (2, 3, "onsett"))), "tier AU12, at 0.200 s"),
        ("l.eaf", eaf(tier("speech", (2, 3, "hello"))), "codes no behaviour"),
        ("l.eaf", "<a>" * 100 + "</a>" * 100, "nested over the limit"),
        ("l.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "not XML that can be read"),
        ("l.boris", BORIS % '[0.2,"","AU12","",""]', "or no end"),
    ],
)
def test_bad_labels_name_the_place(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        spelled(write(tmp_path / name, text))


def test_partial_labels_of_a_table_that_counts_from_one_are_ambiguous(tmp_path):
    with pytest.raises(InputError, match="could count from 0 or 1"):
        spelled(write(tmp_path / "l.csv", "frame,AU12_phase\n3,apex\n"), counts_from_one=True)


@given(
    st.dictionaries(st.integers(1, 99), st.tuples(st.sampled_from(["", *"LRTBUAVG"]), st.integers(0, 5)), min_size=1)
)
def test_any_facs_score_comes_back(score):
    text = " + ".join(f"{side}{au}{' ABCDE'[level]}" for au, (side, level) in score.items())
    assert parse_facs(text.lower()) == {f"AU{au}": level or None for au, (_, level) in score.items()}


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 3, np.nan]), st.floats(0.005, 0.3)), min_size=1, max_size=25))
def test_any_labels_come_back_from_elan_at_any_frame_times(tmp_path_factory, frames):
    phase, steps = np.array(frames).T
    path, recording = tmp_path_factory.mktemp("e") / "a.eaf", Recording.of(steps, time=np.cumsum(steps))
    labels = {"AU1_phase": phase, "AU1_intensity": phase * 5 // 3, "AU2_phase": phase * 0}
    path.write_bytes(eaf_bytes(labels, recording.time, path.parent))
    found = label_columns(read_labels(path), recording)
    assert set(found) == set(labels)
    for column, values in labels.items():
        np.testing.assert_array_equal(found[column], values)


def test_pympi_reads_our_elan_file(tmp_path):
    content = eaf_bytes(
        {"AU12_phase": np.array(list(EVENT), float)}, TEN.time, tmp_path / "out", tmp_path / "<a&b>.mp4"
    )
    (tmp_path / "a.eaf").write_bytes(content)
    found = pympi.Eaf(str(tmp_path / "a.eaf"))
    assert found.get_annotation_data_for_tier("AU12") == [(200, 300, "onset"), (300, 500, "apex"), (500, 600, "offset")]
    assert set(found.get_cv_entries("phase terms")) == {*jaxau.PHASES, "active", "not coded"}
    assert found.media_descriptors[0]["RELATIVE_MEDIA_URL"].endswith("../<a&b>.mp4")


def test_real_coding_files(data_folder):
    counts = {
        "elan/test.eaf.tsv": 43,
        "elan/test.eaf": 43,
        "elan/au_tiers.eaf": 105,
        "boris/*tabular.tsv": 4,
        "boris/*full_1.tsv": 18,
        "boris/*.boris": 4,
    }
    found = {pattern: read_labels(next((data_folder / "tool_files").glob(pattern))) for pattern in counts}
    assert {pattern: len(coding.intervals) for pattern, coding in found.items()} == counts
    exported, saved = (
        sorted((i.value.strip(), i.start, i.end) for i in found[name].intervals) for name in list(counts)[:2]
    )
    assert [row[0] for row in exported] == [row[0] for row in saved]
    np.testing.assert_allclose([row[1:] for row in exported], [row[1:] for row in saved], atol=0.002)
    assert len(label_columns(found["elan/au_tiers.eaf"], Recording.of(np.zeros(3000), fps=25))) == 16


def test_manifests(tmp_path):
    for name in ("a/x.csv", "b/x.csv", "l.csv"):
        write(tmp_path / name, "")
    path = write(tmp_path / "m.csv", "Study\n\n Recording ;Subject;LABELS;fps\na\\x.csv;007;l.csv;29,97\nb/x.csv;7;;\n")
    assert [(s.name, s.subject, s.fps) for s in read_manifest(path)] == [("a_x", "007", 29.97), ("b_x", "7", None)]
    for row, message in (
        ("b/../a/x.csv,2,", "also on line 2"),
        ("c.csv,2,", "line 3.*does not exist"),
        ("b/x.csv,,", "subject.*empty"),
    ):
        with pytest.raises(InputError, match=message):
            read_manifest(write(path, f"recording,subject,labels\na/x.csv,1,\n{row}\n"))


def test_a_copied_recording_cannot_stand_for_two_people(tmp_path):
    path = write_tables(tmp_path, traces(2))
    (tmp_path / "r1.csv").write_bytes((tmp_path / "r0.csv").read_bytes())
    with pytest.raises(InputError, match="is a copy of r0"):
        jaxau.features.extract(read_manifest(path))


def test_an_au_that_a_facs_score_never_mentions_is_neutral(tmp_path):
    path = write_tables(tmp_path, traces(2))
    write(tmp_path / "r0.labels.csv", "facs,start,end\n4B+7A,1,2\n")
    first, second = jaxau.features.extract(read_manifest(path))
    assert (first.target("AU12", "intensity") == 0).all() and np.isnan(second.target("AU4", "intensity")).all()
