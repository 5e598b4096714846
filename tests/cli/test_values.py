import pytest

import motiontune
from motiontune import InputError
from motiontune.cli.calls import parse_call
from motiontune.cli.main import run

TRAIN = ["train", "clips", "--out", "run"]
GENERATE = ["generate", "a ball", "--out", "a.mp4"]
STUDY = ["study", "clips", "--out", "study"]
HUGE = "9" * 5000


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def said(*arguments):
        assert run(arguments) == 2
        return capsys.readouterr().err.splitlines()[-1].removeprefix("motiontune: ")

    return said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*TRAIN, "--steps", "ten"], "--steps cannot be 'ten'. Give a whole number, such as 20."),
        ([*TRAIN, "--batch_size=1.5"], "--batch-size cannot be '1.5'. Give a whole number"),
        ([*TRAIN, "--lr", "0,001"], "--lr cannot be '0,001'. Give a number, such as 0.5 or 1e-4."),
        ([*TRAIN, "--dashboard", "wand"], "--dashboard cannot be 'wand'. Did you mean 'wandb'?"),
        ([*STUDY, "--seeds", "0", "1,2"], "--seeds cannot be '1,2'. Give whole numbers with"),
        ([*TRAIN, "--steps", HUGE], "--steps holds a number of more than 19 digits."),
        ([*GENERATE, "--frames", HUGE[:400]], "--frames holds a number of more than 19 digits."),
        ([*GENERATE, "--size", f"{HUGE}x64"], "The size '999999999999...9999999999x64' is not"),
    ],
    ids=range(8),
)
def test_a_wrong_value_is_refused_in_plain_words(refusal, arguments, message):
    assert refusal(*arguments).startswith(message)


def test_right_values_pass_wherever_the_positional_ones_stand():
    typed = ["--seed", str(2**63 - 1), "--strength", "-0.5", "a ball", "--out", "a.mp4"]
    call = parse_call(motiontune.generate, typed)
    assert call.positional == ["a ball"]
    assert call.options.items() >= {"seed": 2**63 - 1, "strength": -0.5}.items()


@pytest.mark.parametrize("switch", [["--fp8", "True"], ["--fp8=false"]])
def test_a_switch_that_is_given_a_value_is_explained(switch, capsys):
    with pytest.raises(SystemExit, match="2"):
        run([*TRAIN, *switch])
    assert "--fp8 takes no value" in capsys.readouterr().err


@pytest.mark.parametrize(
    "value", [HUGE, HUGE[:400], f"0x{HUGE}", f"[[0x{HUGE}]]"], ids=["long", "wide", "hex", "list"]
)
def test_a_huge_number_in_a_settings_file_is_refused(refusal, tmp_path, value):
    (tmp_path / "a.toml").write_text(f"steps = {value}")
    said = refusal(*TRAIN, "--config", "a.toml")
    assert "a.toml" in said and "more than 19 digits" in said


def test_a_huge_number_from_python_is_refused():
    with pytest.raises(InputError, match="seed holds a number of more than 19 digits"):
        motiontune.generate("a ball", seed=10**5000)


@pytest.mark.parametrize("flag", ["--seed", "--preset"])
def test_a_study_offers_only_the_plural_of_seed_and_preset(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        run([*STUDY, flag, "1"])
    assert f"For {flag}, try {flag}s." in capsys.readouterr().err
