//go:build !linux && !darwin && !windows

package llama

import "errors"

func openTransport(string, int64) (snapshotTransport, error) { return nil, errors.ErrUnsupported }
