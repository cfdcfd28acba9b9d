package llama

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// ramDiskScript mounts a RAM disk of $1 sectors at $2, which needs no privileges. It detaches the
// disk when its standard input closes, as it does even if Hearth is killed.
const ramDiskScript = `
device=$(hdiutil attach -nomount "ram://$1") || exit
newfs_hfs -U "$(id -u)" -M 700 $device >/dev/null && mount -t hfs -o nobrowse $device "$2" &&
	touch "$2/.metadata_never_index" && echo mounted && read -r line
hdiutil detach -force $device >/dev/null
rmdir "$2"
`

const mountTimeout = 15 * time.Second

// openTransport mounts a RAM disk for a file of maxFileBytes. Its pages are allocated when written.
func openTransport(_ string, maxFileBytes int64) (snapshotTransport, error) {
	const sectorBytes, fileSystemBytes = 512, 16 << 20
	directory, err := os.MkdirTemp("", "hearth-volume-")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", "-c", ramDiskScript, "sh", strconv.FormatInt((maxFileBytes+fileSystemBytes)/sectorBytes, 10), directory)
	cmd.Env = []string{"PATH=/usr/bin:/bin:/usr/sbin:/sbin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C must not end it before it detaches
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err = errors.Join(inputErr, outputErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(directory))
	}
	release := func() {
		_ = input.Close() // ends the script
		go func() {
			_ = cmd.Wait()
			_ = os.Remove(directory) // unless the script has
		}()
	}
	timer := time.AfterFunc(mountTimeout, func() { _ = output.Close() })
	defer timer.Stop()
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		release()
		return nil, fmt.Errorf("mount a RAM disk with hdiutil: %w", err)
	}
	verifyMount := func() error {
		_, err := os.Stat(filepath.Join(directory, ".metadata_never_index"))
		return err
	}
	return &volumeTransport{directory: directory, verify: verifyMount, release: release}, nil
}
