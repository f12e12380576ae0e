"""Continue a prompt with a pretrained GPT-2 from the Hugging Face hub, after fine-tuning it if a text is given."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from gpt import GPT, Config, evaluate, read_text, train
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tqdm import tqdm

import gradsmith as torch


def fetch(model: str, name: str) -> str:
    """The path of one of a model's files, from a folder or from the hub."""
    if not Path(model).is_dir():
        try:
            return hf_hub_download(model, name)
        except (OSError, ValueError) as error:
            sys.exit(f"{model} is no folder, and the hub did not give its {name}: {error}")
    if not (path := Path(model, name)).is_file():
        sys.exit(f"the folder {model} has no {name}")
    return str(path)


def load_model(name: str) -> GPT:
    settings = json.loads(Path(fetch(name, "config.json")).read_text())
    if (settings.get("model_type"), settings.get("activation_function")) != ("gpt2", "gelu_new"):
        sys.exit(f"{name} is not a GPT-2 model")
    model = GPT(Config(**{field.name: settings[field.name] for field in dataclasses.fields(Config)}))
    state = {}
    for key, tensor in torch.safetensors.load_file(fetch(name, "model.safetensors")).items():
        # The file also holds the causal masks, and keeps each linear layer's matrix transposed.
        if not key.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
            state[key.removeprefix("transformer.")] = tensor.t() if ".c_" in key else tensor
    model.load_state_dict(state)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--prompt", default="The secret of a good compiler is", help="the text to continue")
    parser.add_argument("--tokens", type=int, default=40, help="tokens to write")
    parser.add_argument("--top-k", type=int, default=40, help="draw from this many tokens; 1 is greedy")
    parser.add_argument("--fine-tune", type=Path, metavar="TEXT", help="a UTF-8 text file to learn from first")
    parser.add_argument("--steps", type=int, default=30, help="batches to fine-tune on")
    parser.add_argument("--batch-size", type=int, default=2, help="windows in a batch")
    parser.add_argument("--context", type=int, default=64, help="tokens in a window")
    parser.add_argument("--save", type=Path, metavar="FILE", help="where to save the model's state dict")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--seed", type=int, default=0, help="seeds the batches and the sample")
    options = parser.parse_args()
    if min(options.top_k, options.steps, options.batch_size, options.context, len(options.prompt)) < 1:
        parser.error("the sizes must be at least 1, and the prompt must not be empty")
    text = read_text(options.fine_tune) if options.fine_tune else None

    tokenizer = Tokenizer.from_file(fetch(options.model, "tokenizer.json"))
    model = load_model(options.model).to(options.device)
    torch.manual_seed(options.seed)
    if text is not None:
        tokens, sizes = torch.tensor(tokenizer.encode(text).ids), (options.context, options.batch_size)
        if options.context > (most := min(len(tokens) - 1, model.config.n_positions)):
            parser.error(f"with this text and this model, --context can be at most {max(most, 0)}")
        before = evaluate(model, tokens, *sizes)
        train(model, tokens, *sizes, options.steps, 1e-4)
        print(f"loss on the text: {before:.3f} before, {evaluate(model, tokens, *sizes):.3f} after\n")
    if options.save:
        torch.save(model.state_dict(), options.save)
    prompt = tokenizer.encode(options.prompt).ids
    written = tqdm(model.generate(prompt, options.tokens, options.top_k), "writing", options.tokens, unit="token")
    print(tokenizer.decode([*prompt, *written]))


if __name__ == "__main__":
    main()
