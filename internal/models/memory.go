package models

import (
	"cmp"
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/mem"

	"hearth/internal/install"
)

const (
	// MinAutoContextSize and MaxAutoContextSize bound ChooseCapacity, unless the model's own limit is lower.
	MinAutoContextSize = 4096
	MaxAutoContextSize = 256 << 10
	// kvMemoryDivisor gives the KV caches of all slots an eighth of memory.
	kvMemoryDivisor = 8
	// runtimeOverheadBytes covers the runtime's code, vocabulary and compute buffers.
	runtimeOverheadBytes = 256 << 20
	// gpuReserveBytes is the runtime's --fit-target of 1 GiB, which it leaves free on each GPU, plus compute buffers.
	gpuReserveBytes = 1<<30 + 384<<20

	defaultSlotCount = 2
	// A GPU decodes several conversations almost as fast as one, so it gets gpuSlotCount slots if each
	// can have minGPUSlotTokens tokens.
	gpuSlotCount     = 4
	minGPUSlotTokens = 8192
)

// Memory is the memory that a model can be loaded into. The zero value means unknown.
type Memory struct {
	// TotalBytes is that of the GPUs if there are any, else of the host.
	TotalBytes int64
	// AvailableBytes is what is free now, on the host and the GPUs together.
	AvailableBytes int64
	// GPUFreeBytes is what is free now on the GPUs.
	GPUFreeBytes int64
	HasGPU       bool
}

// MeasureMemory reads the host's memory, within the limit of its container, and adds that of devices.
func MeasureMemory(devices []install.Device) Memory {
	host, err := mem.VirtualMemory()
	if err != nil {
		return Memory{}
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		host.Total, host.Available = min(host.Total, limit), min(host.Available, limit)
	}
	memory := Memory{AvailableBytes: int64(host.Available), HasGPU: len(devices) > 0}
	for _, device := range devices {
		memory.TotalBytes += device.TotalBytes
		memory.GPUFreeBytes += device.FreeBytes
		if !device.SharesHostMemory {
			memory.AvailableBytes += device.FreeBytes
		}
	}
	if memory.TotalBytes == 0 {
		memory.TotalBytes = int64(host.Total)
	}
	return memory
}

// TrimDevices returns the shortest prefix of devices that holds the model, or all of them. One GPU
// is faster than several, which exchange activations for every token.
func (m Metadata) TrimDevices(devices []install.Device) []install.Device {
	requiredBytes := m.WeightBytes + m.KVBytesPerToken*MinAutoContextSize*defaultSlotCount
	for index, device := range devices {
		requiredBytes -= device.FreeBytes - gpuReserveBytes
		if requiredBytes <= 0 {
			return devices[:index+1]
		}
	}
	return devices
}

// Capacity is the size of the KV cache: SlotCount slots of ContextSize tokens.
type Capacity struct{ ContextSize, SlotCount int }

// ChooseCapacity fills in the fields of requested that are 0. The KV caches take at most an eighth of
// memory, at most half of what the weights leave available, and no GPU memory that the weights need.
// If even the smallest do not fit on the GPU, the runtime keeps some layers on the CPU.
func (m Metadata) ChooseCapacity(memory Memory, requested Capacity) Capacity {
	budgetBytes := min(memory.TotalBytes/kvMemoryDivisor, (memory.AvailableBytes-m.WeightBytes-runtimeOverheadBytes)/2)
	if memory.HasGPU {
		budgetBytes = min(budgetBytes, memory.GPUFreeBytes-m.WeightBytes-gpuReserveBytes)
	}
	budgetTokens := budgetBytes / max(m.KVBytesPerToken, 1)
	slotCount := cmp.Or(requested.SlotCount, defaultSlotCount)
	minTokens := int64(gpuSlotCount) * int64(m.LimitContextSize(cmp.Or(requested.ContextSize, minGPUSlotTokens)))
	if requested.SlotCount == 0 && memory.HasGPU && budgetTokens >= minTokens {
		slotCount = gpuSlotCount
	}
	autoContextSize := min(max(budgetTokens/int64(slotCount)/1024*1024, MinAutoContextSize), MaxAutoContextSize)
	return Capacity{ContextSize: m.LimitContextSize(cmp.Or(requested.ContextSize, int(autoContextSize))), SlotCount: slotCount}
}

// LimitContextSize caps contextSize at what the model was trained for.
func (m Metadata) LimitContextSize(contextSize int) int {
	if m.MaxContextSize == 0 {
		return contextSize
	}
	return min(contextSize, m.MaxContextSize)
}

// CheckMemory fails if the model and its KV caches exceed the available memory.
func (m Metadata) CheckMemory(memory Memory, contextSize, slotCount int) error {
	kvBytes := m.KVBytesPerToken * int64(contextSize) * int64(slotCount)
	if m.NeedsCheckpoints { // only some layers grow with the context, so the upper estimate must not reject it
		kvBytes /= 8
	}
	required := m.WeightBytes + kvBytes + runtimeOverheadBytes
	if memory.TotalBytes == 0 || required <= memory.AvailableBytes {
		return nil
	}
	formatBytes := func(n int64) string { return humanize.Bytes(uint64(n)) }
	return fmt.Errorf("the model needs about %s of memory (weights %s, KV cache %s for %d slots of %d tokens), and %s is available: "+
		"choose a smaller model or quantization, lower --context-size or --parallel, or pass --skip-memory-check",
		formatBytes(required), formatBytes(m.WeightBytes), formatBytes(kvBytes), slotCount, contextSize, formatBytes(memory.AvailableBytes))
}
