//go:build vulkan

package llama

import (
	"strings"
	"testing"
)

// This installs the Vulkan build, takes a minute of CPU, and needs lavapipe from Mesa 26 as Vulkan device 0:
//
//	VK_DRIVER_FILES=/usr/share/vulkan/icd.d/lvp_icd.x86_64.json go test -tags vulkan -run Lavapipe ./internal/engine/llama
func TestLavapipeRunsOnlyWhenNamed(t *testing.T) {
	t.Setenv("GGML_VK_VISIBLE_DEVICES", "0") // without it, the runtime hides software renderers
	for device, expectedDevice := range map[string]string{"vulkan0": "Vulkan0", "auto": "cpu"} {
		e := startEngine(t, Config{Device: device})
		request := newChatRequest("a", "Say Paris.")
		text, _ := mustGenerate(t, e, request, 3)
		if status := e.Status(); status.Device != expectedDevice || status.DeviceWarning != "" || !strings.Contains(text, "Paris") {
			t.Errorf("--device %s answered %q with status %+v", device, text, status)
		}
		e.Close()
	}
}
