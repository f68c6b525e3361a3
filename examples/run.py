"""Prints distilgpt2's logits for one prompt, alone or as the first of a batch."""

import argparse
import hashlib

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=1)
parser.add_argument("--prompt", default="The quick brown fox jumps over the lazy dog")
arguments = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(MODEL)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
inputs = tokenizer([arguments.prompt] * arguments.batch, return_tensors="pt")
with torch.no_grad():
    logits = model(**inputs).logits[0]
print("logits of the first prompt:", hashlib.sha256(logits.numpy().tobytes()).hexdigest()[:16])
