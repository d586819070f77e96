package onnx

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"gantry/pipeline/infer"
)

const (
	defaultFile = "model.onnx"
	maxNesting  = 100 // protobuf's own limit
	longestText = 4096
)

var errMalformed = errors.New("not an ONNX model, or one that is cut off or damaged; copy or export the model again")

// modelFile is an ONNX file that names no file outside its version's folder.
type modelFile struct {
	path string
	// external is the files that hold its weights, relative to its own folder.
	external []string
	// listed is the outputs that the config names.
	listed []infer.TensorInfo
	// What its operators do: convolve, give as many rows as the data decides, or hold an engine that was built elsewhere.
	convolves, selects, precompiled bool
}

// File is the model's file within spec.Dir. As in Triton, spec.File may name a folder that holds model.onnx and its weights.
func File(spec infer.Spec) string {
	name := cmp.Or(spec.File, defaultFile)
	if info, err := os.Stat(filepath.Join(spec.Dir, name)); err == nil && info.IsDir() {
		return filepath.Join(name, defaultFile)
	}
	return name
}

func findFile(spec infer.Spec) (*modelFile, error) {
	name := File(spec)
	if spec.Dir != "" && !filepath.IsLocal(name) {
		return nil, fmt.Errorf("the model file %q is outside the version's folder; move it there", name)
	}
	path := filepath.Join(spec.Dir, name)
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w; put the model there, or bring it in with `gantry model add`", err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file; put the model there", path)
	}
	s := scanner{modelFile: modelFile{path: path, listed: spec.Outputs}, checked: map[string]bool{}}
	if s.root, err = realPath(cmp.Or(spec.Dir, filepath.Dir(path))); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	s.reader = bufio.NewReaderSize(file, 64<<10)
	if err := s.scan(modelMessage, info.Size(), 0); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &s.modelFile, nil
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// part is a message of onnx.proto, or one of the three texts that matter here.
type part int

const (
	skipped part = iota
	modelMessage
	trainingMessage
	functionMessage
	graphMessage
	nodeMessage
	attributeMessage
	sparseMessage
	tensorMessage
	externalEntry
	operatorText
	keyText
	valueText
)

// fields has, by field number, every way from a model to a tensor.
var fields = map[part]map[protowire.Number]part{
	modelMessage:    {7: graphMessage, 20: trainingMessage, 25: functionMessage},
	trainingMessage: {1: graphMessage, 2: graphMessage},
	functionMessage: {7: nodeMessage, 11: attributeMessage},
	graphMessage:    {1: nodeMessage, 5: tensorMessage, 15: sparseMessage},
	nodeMessage:     {4: operatorText, 5: attributeMessage},
	attributeMessage: {
		5: tensorMessage, 6: graphMessage, 10: tensorMessage, 11: graphMessage, 22: sparseMessage, 23: sparseMessage,
	},
	sparseMessage: {1: tensorMessage, 2: tensorMessage},
	tensorMessage: {13: externalEntry},
	externalEntry: {1: keyText, 2: valueText},
}

// scanner reads a model once through, holding none of its weights.
type scanner struct {
	modelFile
	root       string
	reader     *bufio.Reader
	at         int64
	key, value string // of the entry being read
	checked    map[string]bool
}

func (s *scanner) ReadByte() (byte, error) {
	s.at++
	return s.reader.ReadByte()
}

// scan reads a message up to the offset at which it ends.
func (s *scanner) scan(message part, end int64, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("its messages nest more than %d deep; export the model again", maxNesting)
	}
	for s.at < end {
		number, kind, size, err := s.header()
		if err != nil || s.at > end || size > uint64(end-s.at) {
			return errMalformed
		}
		switch child := fields[message][number]; {
		case child == skipped || kind != protowire.BytesType:
			s.at += int64(size)
			_, err = s.reader.Discard(int(size))
		case child >= operatorText:
			err = s.readText(child, size)
		default:
			err = s.scan(child, s.at+int64(size), depth+1)
		}
		if err != nil {
			return err
		}
	}
	if message != externalEntry {
		return nil
	}
	key, value := s.key, s.value
	if s.key, s.value = "", ""; key != "location" || s.checked[value] {
		return nil
	}
	s.checked[value], s.external = true, append(s.external, value)
	return s.checkLocation(value)
}

// header reads a field up to its payload, whose size it returns.
func (s *scanner) header() (number protowire.Number, kind protowire.Type, size uint64, err error) {
	tag, err := binary.ReadUvarint(s)
	number, kind = protowire.DecodeTag(tag)
	switch {
	case err != nil || !number.IsValid():
		err = errMalformed
	case kind == protowire.VarintType:
		_, err = binary.ReadUvarint(s)
	case kind == protowire.BytesType:
		size, err = binary.ReadUvarint(s)
	case kind == protowire.Fixed32Type:
		size = 4
	case kind == protowire.Fixed64Type:
		size = 8
	default:
		err = errMalformed
	}
	return number, kind, size, err
}

func (s *scanner) readText(role part, size uint64) error {
	if size > longestText {
		return errMalformed
	}
	data := make([]byte, size)
	s.at += int64(size)
	if _, err := io.ReadFull(s.reader, data); err != nil {
		return err
	}
	switch text := string(data); {
	case role == keyText:
		s.key = text
	case role == valueText:
		s.value = text
	case text == "Conv":
		s.convolves = true
	case text == "NonZero" || text == "NonMaxSuppression" || text == "Unique" || text == "Compress":
		s.selects = true
	case text == "EPContext":
		s.precompiled = true
	}
	return nil
}

func (s *scanner) checkLocation(location string) error {
	outside := fmt.Errorf("its external data %q is outside the version's folder; copy it there, as a plain file that the model names by a relative path", location)
	// To ONNX Runtime a name that starts with */ stands for an address in memory.
	if !filepath.IsLocal(location) || strings.HasPrefix(location, "*/") || strings.ContainsAny(location, "\\\x00") {
		return outside
	}
	dir, err := realPath(filepath.Dir(s.path))
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(dir + "/" + location) // Join would resolve ".." before the links
	if err != nil {
		return fmt.Errorf("its external data %q is missing; copy it along with the model", location)
	}
	if relative, err := filepath.Rel(s.root, target); err != nil || !filepath.IsLocal(relative) {
		return outside
	}
	if info, err := os.Stat(target); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("its external data %q is not a plain file; copy it along with the model", location)
	}
	return nil
}
