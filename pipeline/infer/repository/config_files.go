package repository

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/tensor"
)

const (
	warmupFolder = "warmup"
	stateFolder  = "initial_state"
	// emptyElement is the bytes of a BYTES element with no text: its length.
	emptyElement = 4

	checksumAgent = "checksum"
	checksumKey   = "MD5:"
)

// openWithin follows no link out of the model's folder, and does not wait for a pipe.
func openWithin(modelDir, name string) (*os.File, int64, error) {
	root, err := os.OpenRoot(modelDir)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = root.Close() }() // the file stays open
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("%w; put the file itself at %s", err, filepath.Join(modelDir, name))
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, 0, fmt.Errorf("%s is not a plain file; put one in its place", filepath.Join(modelDir, name))
	}
	return file, info.Size(), nil
}

// tensorBytes is the size of a tensor of zeros or empty texts, or an error if that is above the limit.
func tensorBytes(dataType tensor.DataType, shape []int64, limit int) (int, error) {
	count, err := tensor.Count(shape)
	if err != nil {
		return 0, fmt.Errorf("%w; write the sizes of a real tensor, with no -1", err)
	}
	size := count * dataType.Size()
	if dataType == tensor.Bytes {
		size = count * emptyElement
	}
	if size > limit {
		return 0, fmt.Errorf("%s %s takes %d bytes, and the limit leaves %d; make it smaller", dataType, shapeText(shape), size, limit)
	}
	return size, nil
}

// loadTensor makes a tensor of at most limit bytes: of zeros, or from the start of the named file, which may be longer.
func loadTensor(modelDir, name string, dataType tensor.DataType, shape []int64, limit int) (*tensor.Tensor, error) {
	size, err := tensorBytes(dataType, shape, limit)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return viewBytes(make([]byte, size), dataType, shape)
	}
	file, length, err := openWithin(modelDir, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	switch {
	case length < int64(size):
		return nil, fmt.Errorf("%s has %d bytes, but %s %s takes %d; write the raw values of one whole tensor", name, length, dataType, shapeText(shape), size)
	case dataType == tensor.Bytes && length > int64(limit):
		return nil, fmt.Errorf("%s has %d bytes, and the limit leaves %d; make it smaller", name, length, limit)
	case dataType == tensor.Bytes:
		size = int(length)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if dataType == tensor.Bytes {
		count, _ := tensor.Count(shape) // tensorBytes has checked it
		data = data[:elementsEnd(data, count)]
	}
	t, err := viewBytes(data, dataType, shape)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// elementsEnd is the offset after count BYTES elements, or the end of data if it has fewer.
func elementsEnd(data []byte, count int) (end int) {
	for ; count > 0 && end+emptyElement <= len(data); count-- {
		end += emptyElement + int(binary.LittleEndian.Uint32(data[end:]))
	}
	return min(end, len(data))
}

func viewBytes(data []byte, dataType tensor.DataType, shape []int64) (*tensor.Tensor, error) {
	buffer := tensor.Wrap(data)
	defer buffer.Release()
	return tensor.View(buffer, dataType, shape...)
}

// fileParameter matches the accelerators' parameters that make a provider load a library, or read or write files.
var fileParameter = regexp.MustCompile(`path|cache|dump|table_name`)

// checkNamesNoFiles is for a client's config. One in the repository is its owner's, who may name any file.
func (c *config) checkNamesNoFiles() error {
	if err := c.checkOwnEnvironment(); err != nil {
		return err
	}
	for _, accelerator := range c.GetOptimization().GetExecutionAccelerators().GetGpuExecutionAccelerator() {
		for _, key := range sortedKeys(accelerator.GetParameters()) {
			if fileParameter.MatchString(key) {
				return c.at("optimization").errorf("the accelerator parameter %q reaches the server's files, so a load call may not set it; "+
					"remove it, or put it in the repository's config.pbtxt", key)
			}
		}
	}
	return nil
}

// checkAgents allows the one repository agent that comes with Triton. Any other might decrypt or replace the model.
func (c *config) checkAgents() error {
	for i, agent := range c.GetModelRepositoryAgents().GetAgents() {
		at := c.at("model_repository_agents", "agents", pbtxt.Item(i))
		if agent.GetName() != checksumAgent {
			return at.errorf("the agent %q is not supported, only %q; prepare the model's files beforehand, and remove it", agent.GetName(), checksumAgent)
		}
		for _, key := range sortedKeys(agent.GetParameters()) {
			if !strings.HasPrefix(strings.ToUpper(key), checksumKey) || !filepath.IsLocal(key[len(checksumKey):]) {
				return at.errorf("the key %q must be %s and the path of a file inside the model's folder", key, checksumKey)
			}
		}
	}
	return nil
}

func (c *config) verifyChecksums(modelDir string) error {
	for i, agent := range c.GetModelRepositoryAgents().GetAgents() {
		for _, key := range sortedKeys(agent.GetParameters()) {
			name, want := key[len(checksumKey):], agent.GetParameters()[key]
			sum, err := md5Of(modelDir, name)
			if err == nil && !strings.EqualFold(sum, want) {
				err = fmt.Errorf("%s has the MD5 sum %s, not %s; copy the file again, or correct the sum", name, sum, want)
			}
			if err != nil {
				return c.at("model_repository_agents", "agents", pbtxt.Item(i), "parameters", key).errorf("%w", err)
			}
		}
	}
	return nil
}

func md5Of(modelDir, name string) (string, error) {
	file, _, err := openWithin(modelDir, name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	hash := md5.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
