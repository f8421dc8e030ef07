# ruff: noqa: E501
"""Whose a label is, where it falls, and what is coding at all."""

import json

import numpy as np
import pytest
from coding_files import eaf
from helpers import write

import jaxau
from jaxau import InputError, Recording
from jaxau.cli import options
from jaxau.io import Source, read_labels
from jaxau.io.coding.words import read_words
from jaxau.io.elan import eaf_bytes
from jaxau.io.labels import label_columns

TEN = Recording.of(np.zeros(10), fps=10, name="clip", subject="Ana")
EARLY, LATE = [(0.2, 0.4, "")], [(0.6, 0.8, "")]
SMILE = ("AU12", "", EARLY)
HERE, THERE, NEVER = "0044000000", "0000004400", "0000000000"


def spelled(labels):
    """Each column as digits, with phase columns under their behaviour's name."""
    return {
        column.removesuffix("_phase"): "".join("." if np.isnan(v) else str(int(v)) for v in values)
        for column, values in labels.items()
    }


def read(path, words=None, recording=TEN):
    return spelled(label_columns(read_labels(path), recording, words=words))


def says(value, span=EARLY):
    return [(*span[0][:2], value)]


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        # Not coding
        ([SMILE, ("item no", "", says("2A")), ("round", "", says("3")), ("S2", "", says("hello there"))], {"AU12": HERE}),
        ([SMILE, ("Sprache", "", says("ja") + says("na gut, dann", LATE))], {"AU12": HERE}),
        ([SMILE, ("AU12 comments", "", says("unsure", LATE)), ("phase", "", says("baseline", LATE))], {"AU12": HERE}),
        ([SMILE, ("how sure", 'PARENT_REF="AU12"', says("3"))], {"AU12": HERE}),
        ([SMILE, ("language", "", says("en") + says("en", LATE))], {"AU12": HERE}),
        # Names
        ([("laugh", "", EARLY), ("Kopf", "", says("nod") + says("nod", LATE))], {"laugh": HERE, "nod": "0044004400"}),
        ([("Lower face", "", says("12"))], {"AU12": HERE}),
        ([("Head Nod", "", EARLY), ("laugh", "", says("Laugh", LATE))], {"head nod": HERE, "laugh": THERE}),
        ([SMILE, ("gesture", "", says("nod") + says("look left", LATE))], {"AU12": HERE, "nod": HERE, "look left": THERE}),
        ([("default", "", says("i.parcial"))], {"i.parcial": HERE}),
        ([("coder 1", "", says("AU6+12"))], {"AU6": HERE, "AU12": HERE}),
        ([("AU12 lip corner puller", "", EARLY), ("AU4 brow lowerer", "", LATE)], {"AU12": HERE, "AU4": THERE}),
        ([("gesture", "", says("nod")), ("gesture phase", "", says("apex"))], {"nod": "0022000000"}),
        ([("laugh", "", EARLY), ("laugh intensity", "", says("3"))], {"laugh": HERE, "laugh_intensity": "0033000000"}),
        # People
        ([("AU12_ana", "", EARLY), ("AU12_Bo", "", LATE)], {"AU12": HERE}),
        ([("Bo: laugh", "", LATE), ("Ana: laugh", "", EARLY)], {"laugh": HERE}),
        ([("Bo AU4", "", LATE), ("Ana AU12", "", EARLY)], {"AU12": HERE}),
        ([("AU12", "", LATE), ("AU12-cp", 'PARTICIPANT="Ana"', EARLY)], {"AU12": HERE}),
        ([("A", 'PARTICIPANT="Ana"', []), ("B", 'PARTICIPANT="Bo"', []), ("AU12", 'PARENT_REF="A"', EARLY), ("AU4", 'PARENT_REF="B"', LATE)], {"AU12": HERE}),
        # Dependent tiers
        ([SMILE, ("x", 'PARENT_REF="AU12"', says("hm")), ("Stufe", 'PARENT_REF="x"', says("D"))], {"AU12": HERE, "AU12_intensity": "0044000000"}),
        ([("FACS", "", says("12")), ("Verlauf", 'PARENT_REF="FACS"', [(0.2, 0.3, "onset")])], {"AU12": "0014000000"}),
        # Sides
        ([("FACS", "", says("L12") + says("12", LATE))], {"AU12": "0044004400", "AU12_side": "..11..00.."}),
        ([("AU2 left", "", [(0.2, 0.5, "apex")]), ("AU2_R", "", [(0.4, 0.6, "onset")])], {"AU2": "0022210000", "AU2_side": "..1102...."}),
        ([("wink", "", says("right"))], {"wink": HERE, "wink_side": "..22......"}),
        # Not looked for
        ([("AU12", "", EARLY + says("not visible", LATE)), ("AU4", "", [])], {"AU12": "004400..00", "AU4": NEVER}),
        ([("FACS", "", says("4+12") + says("70", LATE))], {"AU12": HERE, "AU4": "004400..00"}),
        ([SMILE, ("nod", "", EARLY), ("coded", "", [(0, 0.5, "nod"), (0.5, 1, "JM")])], {"AU12": "..44.00000", "nod": HERE}),
    ],
)  # fmt: skip
def test_tiers(tiers, expected, tmp_path):
    assert read(eaf(tmp_path / "l.eaf", tiers)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("behaviour,start,end\nBrow Raise,0.2,0.4\nspeech,0.6,0.8\n", {"brow raise": HERE, "speech": THERE}),
        ("au,start,duration\nlaugh,0.2,0.2\nAU 6 + AU 12,0.6,0.2\n", {"laugh": HERE, "AU6": THERE, "AU12": THERE}),
        ("start,end,laugh,nod,comment\n0.2,0.4,1,0,fine\n0.6,0.8,,x,\n", {"laugh": HERE, "nod": THERE}),
        ("behaviour,start,end\nnod,00:00:00:02,00:00:00:04\n", {"nod": HERE}),
        ("au,start,apex_start,apex_end,end,side\nAU46,0.2,0.3,0.4,0.5,left\n", {"AU46": "0012300000", "AU46_side": "..111....."}),
        ("frame,laugh_phase,trial_phase,gaze_left\n2,active,test,3\n3,neutral,test,9\n", {"laugh": "..40......"}),
        ("frame,AU12_phase,AU12_left,AU12_p_apex,yaw,start,end\n2,apex,3,1,9,0,1\n3,,,,9,0,1\n", {"AU12": "..2.......", "AU12_left": "..3......."}),
        ("nod\t7\t200\t400\t\n", {"nod": HERE}),
        ("AU12\t\t0.6000\t0.2000\t\n", {"AU12": THERE}),
        ("AU4\t\t0.1000\t0.5000\t\nAU12\t\t0.2000\t0.4000\t\nphase\t\t0.2000\t0.4000\tapex\n", {"AU4": "0444400000", "AU12": "0022000000"}),
        ("AU12\t\t00:00:00:02\t00:00:00:04\t\n", {"AU12": HERE}),
        ("Beginn - PAL\tEnde - PAL\tAU12\n00:00:00:05\t00:00:00:10\tx\n", {"AU12": HERE}),
        ('"#file:///room.mp4 -- offset: 0"\n"#file:///clip.mp4 -- offset: 400, duration: 1"\n\nAU12\t\t0.2000\t0.4000\t\n', {"AU12": THERE}),
        ("Time_Relative_sf;Duration_sf;Behavior;Event_Type\n0,2;0,2;nod;State start\n0,6;0;blink;State point\n", {"nod": HERE, "blink": "0000004000"}),
        ("#4\nlaugh (NOMINAL,true,)\n00:00:00:200,00:00:00:399,y\nface (MATRIX,true,)-au|NOMINAL,level|NOMINAL\n00:00:00:600,00:00:00:799,(12,C)\n", {"laugh": HERE, "AU12": THERE, "AU12_intensity": "0000003300"}),
        ("nFrame,time,nod.ordinal,nod.onset,nod.offset,nod.code01\n1,0,,,,\n2,200,1,200,399,\n3,300,1,200,399,\n", {"nod": HERE}),
    ],
)  # fmt: skip
def test_tables(text, expected, tmp_path):
    assert read(write(tmp_path / "l.txt", text)) == expected


def test_a_lab_s_words_become_aus_and_tiers_can_be_left_out_or_taken_in(tmp_path):
    tiers = [
        ("Smile", "", says("Hold")),
        ("gesture", "", says("frown", LATE)),
        ("nod", "", EARLY),
        ("speech", "", says("hi")),
    ]
    listing = write(tmp_path / "words.csv", "Word;Behaviour\nsmile;AU6+AU12\nhold;apex\nspeech;talk\n")
    words = read_words([listing, "frown=AU4"], ["Nod"])
    found = read(eaf(tmp_path / "l.eaf", tiers), words)
    assert found == {"AU6": "0022000000", "AU12": "0022000000", "AU4": THERE, "talk": HERE}
    assert set(read(write(tmp_path / "l.csv", "frame,smile_phase,nod_phase\n0,apex,apex\n"), words)) == {"AU6", "AU12"}


def test_a_tier_that_is_asked_for_is_a_behaviour(tmp_path):
    path = eaf(tmp_path / "l.eaf", [("Laugh", "", says("loud")), ("code", "", says("4", LATE))])
    assert read(path, options.read_words(["code=FACS"], None, ["laugh"])) == {"laugh": HERE, "AU4": THERE}


def project(**observations):
    return json.dumps({"behaviors_conf": {"0": {"code": "nod", "type": "State event"}}, "observations": observations})


def observation(*videos, start=0.2, **more):
    return {"file": {"1": videos}, "events": [[t, "", "nod", "", ""] for t in (start, start + 0.2)], **more}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "au,start,end\n12,0.2,600\n", "lies outside clip"),
        ("l.csv", "au,start,end\n12,-9,-8\n", "lies outside clip"),
        ("l.csv", "au,start,end\n12,0.2,\n", "line 2.*or no end"),
        ("l.csv", "au,start,end\n,0.2,0.4\n", "line 2.*is empty"),
        ("l.csv", "subject,au,start,end\nBo,12,0,1\nCy,12,0,1\n", "codes Bo, Cy, but the subject of clip is Ana"),
        ("l.csv", "clip,au,start,end\na/clip.mp4,12,0,1\nb/clip.mp4,4,0,1\n", "could both be clip"),
        (
            "l.txt",
            "AU4\t\t0.2000\t0.4000\t\nAU12\t\t0.2000\t0.4000\t\nphase\t\t0.2000\t0.4000\tapex\n",
            "could be about AU12 or AU4",
        ),
        ("l.txt", '"#file:///clip.mp4 -- offset: 100"\nAU12\t\t0.2000\t0.4000\t\n', "does not say where"),
        ("l.boris", project(a=observation("a.mp4"), b=observation("b.mp4")), "codes a, b, but not clip"),
        ("l.boris", project(a=observation("clip.mp4"), b=observation("clip.mp4")), "twice, in a and in b"),
        ("l.boris", project(a=observation("intro.mp4", "clip.mp4")), "does not say where clip.mp4 begins"),
        (
            "l.tsv",
            "Observation id\tTime offset (s)\tBehavior\tStart (s)\tStop (s)\no\t3 sec?\tnod\t3\t4\n",
            "line 2, column Time offset",
        ),
        ("l.opf", "text", "not a Datavyu project"),
    ],
)
def test_what_could_land_wrongly_is_refused(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / name, text))


def test_cameras_that_begin_at_different_times_need_their_names(tmp_path):
    with pytest.raises(InputError, match="begin at different times"):
        read(eaf(tmp_path / "l.eaf", [SMILE], [("a.mp4", 0), ("b.mp4", 0.4)]))
    second = {"file": {"1": ["room.mp4"], "2": ["clip.mp4"]}, "media_info": {"offset": {"1": 0, "2": 0.4}}}
    text = project(a=observation(start=0.6) | second | {"observation time interval": [0.5, 1.3]})
    assert read(write(tmp_path / "l.boris", text)) == {"nod": ".04400000."}


def study(folder, manifest, **labels):
    """The labels of each row of a manifest whose recordings have ten frames."""
    for n, name in enumerate(("a/t1", "b/t1", "c/t1", "t2", "t3")):
        write(folder / f"{name}.csv", "time,gap\n" + "".join(f"{i / 10},{i * (n + 1) % 11}\n" for i in range(10)))
    for name, text in labels.items():
        write(folder / name.replace("_", "."), text)
    data = jaxau.features.extract(jaxau.io.read_manifest(write(folder / "m.csv", manifest)))
    return [spelled(r.labels) for r in data]


def test_folders_tell_clips_of_one_name_apart(tmp_path):
    rows = "".join(f"{p}/t1.csv,{p}{p},l.csv\n" for p in "abc")
    text = "video,au,start,end\nD:\\b\\t1.mp4,nod,.6,.8\nD:\\a\\t1.mp4,nod,.2,.4\n"
    assert study(tmp_path, "recording,subject,labels\n" + rows, l_csv=text) == [
        {"nod": v} for v in (HERE, THERE, NEVER)
    ]


def test_a_manifest_can_choose_the_participant_the_observation_and_the_trial(tmp_path):
    text = "subject,au,start,end\nmother,nod,.2,.4\nchild,nod,.6,.8\n"
    rows = "recording,subject,labels,participant,start\nt2.csv,d1,l.csv,Child,\nt3.csv,d2,l.csv,child,0.5\n"
    assert study(tmp_path, rows, l_csv=text) == [{"nod": THERE}, {"nod": THERE[5:]}]
    text = project(first=observation("t2.mp4"), second=observation("t2.mp4", start=0.6))
    assert study(tmp_path, "recording,subject,labels,observation\nt2.csv,p,l.boris,second\n", l_boris=text) == [
        {"nod": THERE}
    ]


@pytest.mark.parametrize(
    ("row", "text", "message"),
    [
        ("t3.csv,p2,", "clip,au,start,end\nt3.mp4,12,0,1\n", "codes t3, but the manifest gives it to t2"),
        ("t3.csv,p2,", "subject,au,start,end\np2,12,0,1\n", "codes p2, but the subject of t2 is p1"),
        ("", "clip,au,start,end\nT7.mp4,12,0,1\n", "codes T7.mp4, but the manifest gives it to t2"),
        ("", "subject,au,start,end\nP02,12,0,1\n", "codes P02, but the subject of t2 is p1"),
        (
            "t3.csv,p2,l.csv",
            "clip,subject,au,start,end\nt2,P1,12,0,1\nt3,P1,4,0,1\n",
            "codes P1, but the subject of t3 is p2",
        ),
        ("t3.csv,p2,l.csv", "clip,au,start,end\nt3,12,0,1\nt2_final,12,0,1\n", "codes t2_final, but not t2"),
    ],
)
def test_another_s_labels_are_refused(row, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        study(tmp_path, f"recording,subject,labels\nt2.csv,p1,l.csv\n{row}\n", l_csv=text)


def test_a_table_that_holds_its_labels_does_not_learn_from_them(tmp_path):
    path = write(tmp_path / "r.csv", "time,gap,laugh_intensity\n0,1,0\n0.1,2,3\n")
    (recording,) = jaxau.features.extract([Source(path, labels=path)])
    assert recording.columns == ("gap",) and list(recording.labels) == ["laugh_intensity"]


def test_one_side_can_be_asked_for(tmp_path):
    labels = label_columns(read_labels(eaf(tmp_path / "l.eaf", [("FACS", "", says("L12") + says("12", LATE))])), TEN)
    sided = {au: TEN.replace(labels=labels).target(au, "phase") for au in ("AU12L", "AU12R")}
    assert spelled(sided) == {"AU12L": HERE, "AU12R": NEVER}


def test_deleting_one_of_our_events_needs_no_second_deletion_of_its_grades(tmp_path):
    values = np.array(list("0022000000"), float)
    text = eaf_bytes({"AU12_phase": values, "AU12_intensity": values}, TEN.time, tmp_path).decode()
    start = text.index("<ANNOTATION>", text.index('TIER_ID="AU12"'))
    assert read(write(tmp_path / "l.eaf", text[:start] + text[text.index("</TIER>", start) :]))["AU12"] == NEVER


def test_elan_times_stay_within_32_bits(tmp_path):
    labels = {"AU1_phase": np.array([1.0, 2, 2, 3])}
    path = write(tmp_path / "l.eaf", eaf_bytes(labels, np.arange(-2, 2) / 10, tmp_path).decode())
    assert [i[:4] for i in read_labels(path).intervals[1:]] == [("AU1", 0, 0.1, "apex"), ("AU1", 0.1, 0.2, "offset")]
    with pytest.raises(InputError, match="over ELAN's limit"):
        eaf_bytes(labels, 1.7e9 + np.arange(4), tmp_path)


def test_real_files_of_other_tools(data_folder):
    long = Recording.of(np.zeros(12000), fps=25, name="video_test_25fps_360s", subject="subject2")
    found = label_columns(read_labels(data_folder / "tool_files/boris/test_export_events_tabular.tsv"), long)
    np.testing.assert_allclose(long.time[found["s_phase"] > 0][[0, -1]], [38.425, 46.1], atol=0.045)
    found = read_labels(data_folder / "tool_files/datavyu/simple2.opf")
    assert [i[:4] for i in found.intervals] == [("TestColumn", 60, 120, "This is a test cell.")]
    assert len(read_labels(data_folder / "tool_files/datavyu/demo_data_to_csv2.csv").tiers) >= 6
