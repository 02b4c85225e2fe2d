"""Downloads SmolLM2 and writes it as an 8-bit GGUF file, the format that llama.cpp loads: `convert.py OUTPUT`.

It runs in an environment of its own, and imports nothing from the project.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"
Q8 = gguf.GGMLQuantizationType.Q8_0


def fetch(name):
    return Path(hf_hub_download(MODEL, name, revision=REVISION))


def add_shape(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config, tokenizer):
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_weights(path):
    """Yields (name, float32 array). The safetensors package cannot give bfloat16 to numpy, so this reads the file.

    The file is an 8-byte length, a JSON index of that length, and the data. A bfloat16 is the top half of a float32.
    """
    file = np.memmap(path, mode="r")
    data_start = 8 + int.from_bytes(bytes(file[:8]), "little")
    index = json.loads(bytes(file[8:data_start]))
    index.pop("__metadata__", None)
    for name, entry in index.items():
        start, end = entry["data_offsets"]
        halves = np.asarray(file[data_start + start : data_start + end]).view("<u2")
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleave(weights, head_size):
    """To encode position, the checkpoint pairs row i of a head with row i + head_size/2. llama.cpp pairs neighbours."""
    order = np.arange(head_size).reshape(2, -1).T.ravel()
    return weights.reshape(-1, head_size, weights.shape[1])[:, order].reshape(weights.shape)


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_weights(path):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave(weights, config["hidden_size"] // config["num_attention_heads"])
        new_name = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(new_name, weights)
        else:
            writer.add_tensor(new_name, gguf.quantize(weights, Q8), raw_dtype=Q8)


def convert(output):
    config = json.loads(fetch("config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads(fetch("tokenizer.json").read_bytes()))
    add_weights(writer, config, fetch("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
