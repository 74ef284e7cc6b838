package sizing

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	maxModelBytes = 16 << 20
	// numberBytes is for the 16-bit types, to which the engines also lower a model of 32 bits.
	numberBytes = 2
)

// model has the fields of a Hugging Face config.json that size its cache. Their types keep the product within 64 bits.
type model struct {
	Layers     uint16   `json:"num_hidden_layers"`
	LayerTypes []string `json:"layer_types"`
	Heads      uint16   `json:"num_attention_heads"`
	KVHeads    uint16   `json:"num_key_value_heads"`
	MultiQuery bool     `json:"multi_query"`
	HeadSize   uint16   `json:"head_dim"`
	HiddenSize uint32   `json:"hidden_size"`
	LatentRank uint16   `json:"kv_lora_rank"`
	RopeSize   uint16   `json:"qk_rope_head_dim"`
	// Text is the language part of a model that also takes images.
	Text *model `json:"text_config"`
}

// BytesPerToken reads a model's config.json.
func BytesPerToken(file io.Reader) (int64, error) {
	text, err := io.ReadAll(io.LimitReader(asText(file), maxModelBytes))
	if err != nil {
		return 0, err
	}
	var m model
	if err := json.Unmarshal(text, &m); err != nil {
		return 0, fmt.Errorf("it is not a model's config.json of up to %d MiB: %w", maxModelBytes>>20, err)
	}
	if m.Layers == 0 && m.Text != nil {
		m = *m.Text
	}
	layers := int64(m.Layers)
	if m.LayerTypes != nil {
		// These have a state of a fixed size in place of a cache.
		layers = int64(len(slices.DeleteFunc(m.LayerTypes, func(kind string) bool {
			return kind == "linear_attention" || kind == "mamba" || kind == "conv"
		})))
	}
	switch numbers := m.numbersPerLayer(); {
	case layers == 0:
		return 0, errors.New("it has no num_hidden_layers with attention; give --bytes-per-token instead")
	case numbers == 0:
		return 0, errors.New("it has neither kv_lora_rank, nor num_attention_heads with head_dim or hidden_size; give --bytes-per-token instead")
	default:
		return layers * numbers * numberBytes, nil
	}
}

func (m model) numbersPerLayer() int64 {
	if m.LatentRank > 0 {
		return int64(m.LatentRank) + int64(m.RopeSize)
	}
	if m.Heads == 0 {
		return 0
	}
	if m.MultiQuery && m.KVHeads == 0 {
		m.KVHeads = 1
	}
	const keyAndValue = 2
	return keyAndValue * int64(cmp.Or(m.KVHeads, m.Heads)) * cmp.Or(int64(m.HeadSize), int64(m.HiddenSize)/int64(m.Heads))
}
