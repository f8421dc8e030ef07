import numpy as np
import pytest

from jaxau import Dataset, InputError, Recording


def test_unnamed_recordings_are_different_people_and_names_are_unique():
    assert len(Dataset([Recording.of(np.zeros(3)), Recording.of(np.ones(3))]).subjects) == 2
    with pytest.raises(InputError, match="2 recordings are named 'a'"):
        Dataset([Recording.of(np.zeros(3), name="a")] * 2)


def test_labels_as_people_write_them():
    words = ["Neutral", "active", None, "offset", np.nan]
    data = Dataset([Recording.of(np.zeros(5), {"AU04_phase": [0, 4, -1, 3, np.nan], "head_nod_phase": words})])
    assert data.aus("phase") == ["AU4", "head_nod"]
    for name in data.aus("phase"):
        np.testing.assert_array_equal(data.recordings[0].target(name, "phase"), [0, 4, np.nan, 3, np.nan])


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"AU4": [0]}, "not a label column"), ({"AU4_phase": ["peak"]}, "'peak'"), ({"AU4_phase": [5]}, "holds 5")],
)
def test_wrong_labels_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        Recording.of(np.zeros(1), labels)
