"""transformers, peft and accelerate."""

import copy

import accelerate
import numpy as np
import peft
import torch
import transformers
from PIL import Image
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

GPT = "distilbert/distilgpt2"
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48, "vocab_size": 50}


def small_llama():
    return AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", num_key_value_heads=2, **SMALL))


def use_pretrained_generation():
    tokenizer, model = (
        AutoTokenizer.from_pretrained(GPT, padding_side="left"),
        AutoModelForCausalLM.from_pretrained(GPT),
    )
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(["The quick brown fox", "Hello"], return_tensors="pt", padding=True)
    yield model(**batch).logits[:, -1]
    for options in (
        {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2},
        {"num_beams": 3},
        {"do_sample": True, "top_k": 20, "top_p": 0.9, "temperature": 0.8},
        {"cache_implementation": "static"},
    ):
        yield tokenizer.batch_decode(model.generate(**batch, max_new_tokens=5, **options))
    generator = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    yield generator("Once upon a", max_new_tokens=4, do_sample=False)


def use_a_new_head():
    model = AutoModelForSequenceClassification.from_pretrained(GPT, num_labels=3, pad_token_id=0)
    loss = model(torch.tensor([[5, 6, 7]]), labels=torch.tensor([1])).loss
    loss.backward()
    yield model.score.weight, loss, model.score.weight.grad
    yield transformers.pipeline("text-classification", model=model, tokenizer=AutoTokenizer.from_pretrained(GPT))(
        "Fine"
    )


def use_save_pretrained():
    model, ids = small_llama().eval(), torch.randint(50, (2, 7))
    model.save_pretrained("saved", max_shard_size="20KB")
    yield AutoModelForCausalLM.from_pretrained("saved")(ids).logits, model(ids).logits
    yield AutoModelForCausalLM.from_pretrained("saved", dtype=torch.bfloat16, device_map="cpu").state_dict()
    model.resize_token_embeddings(56)
    yield model.get_input_embeddings().weight


def use_trainer():
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (24, 8)).tolist()]
    start = small_llama()
    for resumes in (None, "run/checkpoint-2"):
        settings = transformers.TrainingArguments(
            "run",
            max_steps=4,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            gradient_checkpointing=True,
            warmup_steps=1,
            weight_decay=0.1,
            save_steps=2,
            logging_steps=1,
            report_to="tensorboard",
        )
        trainer = transformers.Trainer(copy.deepcopy(start), settings, train_dataset=rows, eval_dataset=rows[:6])
        trainer.train(resume_from_checkpoint=resumes)
        yield [(entry["loss"], entry["grad_norm"]) for entry in trainer.state.log_history if "loss" in entry]
        yield trainer.evaluate()["eval_loss"], trainer.predict(rows[:2]).predictions


def use_other_architectures():
    ids = torch.randint(3, 50, (2, 6))
    mask = torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    for kind, auto, sizes in (
        ("bert", transformers.AutoModelForMaskedLM, SMALL),
        ("t5", transformers.AutoModelForSeq2SeqLM, SMALL | {"d_ff": 16, "d_kv": 8, "decoder_start_token_id": 0}),
        ("mixtral", AutoModelForCausalLM, SMALL | {"num_key_value_heads": 2, "num_local_experts": 4}),
    ):
        model = auto.from_config(AutoConfig.for_model(kind, **sizes)).eval()
        loss = model(ids, attention_mask=mask, labels=ids).loss
        yield loss, torch.autograd.grad(loss, model.get_input_embeddings().weight)
    picture = Image.fromarray(np.random.randint(0, 256, (40, 30, 3), dtype="uint8"))
    pixels = transformers.ViTImageProcessor(size={"height": 16, "width": 16})(picture, return_tensors="pt").pixel_values
    yield (pixels * 127.5 + 127.5).mean()
    config = AutoConfig.for_model("vit", image_size=16, patch_size=4, **SMALL)
    yield transformers.AutoModel.from_config(config)(torch.randn(1, 3, 16, 16)).pooler_output


def use_lora():
    ids = torch.randint(50, (2, 7))
    for options in ({"lora_dropout": 0.1}, {"use_dora": True}):
        base = small_llama()
        model = peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(task_type="CAUSAL_LM", r=4, **options))
        optimizer = torch.optim.SGD(model.parameters(), 1.0)
        for _ in range(3):
            optimizer.zero_grad()
            (loss := model(ids, labels=ids).loss).backward()
            optimizer.step()
            yield loss
        model.save_pretrained("adapter")
        yield peft.PeftModel.from_pretrained(base, "adapter").merge_and_unload()(ids).logits
        yield model.eval().generate(ids, max_new_tokens=3, do_sample=False), model.get_nb_trainable_parameters()


def use_accelerate():
    accelerator = accelerate.Accelerator(gradient_accumulation_steps=2)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    loader = torch.utils.data.DataLoader(torch.randn(16, 4), 4, shuffle=True)
    prepared = accelerator.prepare(model, optimizer, loader, torch.optim.lr_scheduler.StepLR(optimizer, 1))
    model, optimizer, loader, scheduler = prepared
    accelerator.save_state("state")
    for _ in range(2):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(loss := model(batch).square().mean())
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            yield accelerator.gather_for_metrics(loss.detach())
        accelerator.load_state("state")
    with accelerate.init_empty_weights():
        empty = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
    where = {"0": "cpu", "1": "cpu", "2": "disk"}
    yield accelerate.load_checkpoint_and_dispatch(empty, "state/model.safetensors", where, offload_folder="disk")(batch)
