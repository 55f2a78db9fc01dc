import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from orbitsynth.datasets.allocation import allocate_items
from orbitsynth.errors import InputError
from orbitsynth.pipeline.generation import resolve_settings
from orbitsynth.settings import Settings, parse_assignments, to_yaml, validate_settings

CLEAN = "count: 7\nscenario: co-orbital\ngeometry:\n  range_km: [100, 200]\n"
ALIAS_BOMB = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def load_config(tmp_path, content, **options):
    (file := tmp_path / "scene.yaml").write_bytes(content)
    return resolve_settings("sequences", {}, {"config": file, **options})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("# café\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("  ", "\t").encode(),
        b"Count: '7'\nSCENARIO: Co_Orbital\n\ngeometry.range-km: [1e2, 200.0]\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert load_config(tmp_path, content) == load_config(tmp_path, CLEAN.encode())


def test_a_leading_zero_is_not_octal_and_no_is_false(tmp_path):
    config = load_config(tmp_path, b"seed: 010\nstore_clean: No")
    assert (config.seed, config.store_clean) == (10, False)


def test_later_layers_win_setting_by_setting(tmp_path):
    overrides = {"count": 8, "geometry.coupled": False}
    config = load_config(tmp_path, CLEAN.encode(), preset="hard", set=overrides, count=9)
    assert (config.count, config.geometry.range_km.to_value(), config.geometry.coupled) == (
        9,
        [100, 200],
        False,
    )
    assert config.geometry.los_off_velocity_deg.to_value() == [10, 60]
    assert load_config(tmp_path, to_yaml(config).encode()) == config


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sensor: {fov_deg: -0.138}", "scene.yaml: sensor.fov_deg: must be greater than"),
        ("snr: 20", "unknown setting snr. Did you mean snr_db"),
        ("count: 1\ncount: 2", "line 2: .*duplicate key .count"),
        ("count: [1", "not valid YAML"),
        ("count:5", "space after the colon"),
        ("snr_db: .nan", "finite"),
        ("geometry: {range_km: [900, 100]}", "must be .minimum, maximum."),
        ("geometry: {epoch: 01/02/2025}", "geometry.epoch"),
        ("geometry: {epoch: 2026}", "must be written as"),
        ("model: nowhere.glb", "there is no nowhere.glb"),
        ("seed: !!bool maybe", "not valid YAML"),
        ("events: {spacing_frames: 100000000000000000000}", "spacing_frames: .*between 1e-30 and"),
        ("exposure_ms: 2\ngeometry: {range_km: [1e-300, 5]}", "geometry.range_km: "),
        ("count: true", "takes a number"),
        ("count: 1\nCount: 2", "given twice"),
        ("count: &self [*self]", "nested too deeply"),
        (ALIAS_BOMB, "expands to more than"),
        ("model: ~nobody-of-this-name/a.glb", "there is no ~nobody"),
        ('model: "a\\0.glb"', "cannot use the path"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_config(tmp_path, content.encode())


KEYS = st.sampled_from(["count", "geometry", "events", "groups", "range_km", "epoch", "model", ""])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_settings_are_rejected_or_survive_a_round_trip(values):
    try:
        config = resolve_settings("sequences", {}, {"set": values})
    except InputError:
        return
    assert resolve_settings("sequences", {}, {"set": yaml.safe_load(to_yaml(config))}) == config


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any), st.integers(1, 5))
def test_allocation_is_exact_over_complete_rounds_and_keeps_its_prefix(weights, rounds):
    allocated = allocate_items(dict(enumerate(weights)), rounds * sum(weights))
    assert [allocated.count(group) for group in range(len(weights))] == [
        rounds * n for n in weights
    ]
    assert (
        allocate_items(dict(enumerate(weights)), len(allocated) + 3)[: len(allocated)] == allocated
    )


def test_an_override_keeps_the_other_values_of_an_optional_section(tmp_path):
    content = b"""
script:
  observer: {offset_km: [0, -500, 0]}
  target: {elements: {semi_major_axis_km: 7000, eccentricity: 0.01, node_deg: 30}}
"""
    overrides = {"script.target.elements.inclination_deg": 50}
    elements = load_config(tmp_path, content, set=overrides).script.target.elements
    actual = (elements.semi_major_axis_km, elements.eccentricity, elements.node_deg)
    assert (*actual, elements.inclination_deg) == (7000, 0.01, 30, 50)


def test_an_override_keeps_a_section_that_was_written_as_a_shorthand(tmp_path):
    (tmp_path / "iss.tle").touch()
    content = b"script: {observer: {offset_km: [0, -500, 0]}, target: iss.tle}"
    target = load_config(tmp_path, content, set={"script.target.object": "ISS"}).script.target
    assert (target.file, target.object) == (tmp_path / "iss.tle", "ISS")


def test_two_values_for_one_setting_are_rejected():
    assert parse_assignments(["a.b=1", "A.b=1", "name=007"]) == {"a.b": 1, "name": "007"}
    with pytest.raises(InputError, match="given twice, as 1 and 2"):
        parse_assignments(["a.b=1", "a.b=2"])


class UnboundedSettings(Settings):
    scale: float = 1.0
    vector: tuple[float, float, float] = (1.0, 0.0, 0.0)


@pytest.mark.parametrize(
    "values",
    [{"scale": 1e300}, {"scale": -1e-300}, {"vector": [1e-200, 0, 0]}, {"vector": [0, 1, 1e13]}],
)
def test_extreme_numbers_are_rejected_in_any_settings(values):
    with pytest.raises(InputError, match=f"{min(values)}: a nonzero number must be between"):
        validate_settings(UnboundedSettings, values)


def test_rounding_residues_and_large_seeds_are_accepted():
    assert (
        validate_settings(UnboundedSettings, {"scale": 0, "vector": [1, 1e-33, 0]}).vector[1]
        == 1e-33
    )
    assert resolve_settings("sequences", {}, {"seed": 2**62}).seed == 2**62


def test_printed_settings_have_the_same_values_in_a_yaml_1_1_parser():
    text = to_yaml(UnboundedSettings(scale=1e-5))
    assert yaml.safe_load(text) == {"scale": 1e-5, "vector": [1, 0, 0]}
