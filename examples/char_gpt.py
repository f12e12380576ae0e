"""Train a small GPT on the characters of a text file, and let it write some more."""

import argparse
from pathlib import Path

from gpt import GPT, Config, evaluate, read_text, train

import gradsmith as torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    parser.add_argument("--steps", type=int, default=1000, help="batches to train on")
    parser.add_argument("--batch-size", type=int, default=16, help="windows in a batch")
    parser.add_argument("--context", type=int, default=64, help="characters in a window")
    parser.add_argument("--width", type=int, default=128, help="the model's features, a multiple of 4")
    parser.add_argument("--layers", type=int, default=4, help="the model's blocks")
    parser.add_argument("--sample", type=int, default=400, help="characters to write")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights, the batches and the sample")
    options = parser.parse_args()
    if min(options.steps, options.batch_size, options.context, options.width, options.layers) < 1 or options.width % 4:
        parser.error("the sizes must be at least 1, and --width a multiple of 4")
    text = read_text(options.text)
    if len(text) < (least := 10 * (options.context + 1)):
        parser.error(f"{options.text} has {len(text)} characters, and a context of {options.context} needs {least}")

    alphabet = sorted(set(text))
    numbers = {character: number for number, character in enumerate(alphabet)}
    tokens = torch.tensor([numbers[character] for character in text])
    training, held_out = tokens.split([len(text) - len(text) // 10, len(text) // 10])

    torch.manual_seed(options.seed)
    model = GPT(Config(len(alphabet), options.context, options.width, options.layers, 4)).to(options.device)
    before = evaluate(model, held_out, options.context, 64)
    train(model, training, options.context, options.batch_size, options.steps, 3e-3)
    print(f"held-out loss: {before:.3f} before, {evaluate(model, held_out, options.context, 64):.3f} after\n")
    print("".join(alphabet[token] for token in model.generate(tokens[:1].tolist(), options.sample, top_k=10)))


if __name__ == "__main__":
    main()
