"""Completing the command `tune run` with the recipe and config that fit a TrainJob."""

from collections.abc import Iterable, Sequence

from muster.api.errors import BadField

COMMAND = ("tune", "run")
_PATHS = ("output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir")


def recipe(runtime: str, args: Sequence[str], nodes: int, processes: int) -> list[str]:
    """The model is taken from the runtime's name. Raises `BadField`."""
    if len(parts := runtime.split("-")) != 3:
        raise BadField(
            f"`tune run` takes its model from the runtime's name, and {runtime} has none; use a"
            " name such as torchtune-llama3.2-1b, or write the whole command"
        )
    model, method = f"{parts[1].replace('.', '_')}/{parts[2].upper()}", _method(args)
    if nodes > 1 and method != "full":
        raise BadField("torchtune has no LoRA config for several nodes; set trainer.numNodes to 1")
    is_single = nodes == processes == 1
    name = f"{method.removeprefix('q')}_finetune_{'single_device' if is_single else 'distributed'}"
    variant = "_single_device" if is_single else "_multinode" if nodes > 1 else ""
    return [name, "--config", f"{model}_{method}{variant}"]


def paths(runtimes_command: Iterable[str]) -> list[str]:
    """The runtime's own settings that say where its initializers put the model."""
    return [word for word in runtimes_command if word.partition("=")[0] in _PATHS]


def _method(args: Sequence[str]) -> str:
    settings = {name: value.strip().lower() for name, _, value in (a.partition("=") for a in args)}
    if settings.get("model.quantize_base") == "true" and settings.get("model.use_dora") != "true":
        return "qlora"
    return "lora" if "model.lora_attn_modules" in settings else "full"
