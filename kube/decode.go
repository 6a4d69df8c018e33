package kube

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// maxYAML is lower than the limit on JSON: decoding takes some 25 times its size.
const maxYAML = 64 << 20

// decodeAll decodes each document of JSON or YAML that is not empty. Its errors
// quote nothing of the text, which may hold a secret.
func decodeAll[T any](data []byte) ([]T, error) {
	if trimmed := bytes.TrimSpace(data); bytes.HasPrefix(trimmed, []byte("{")) {
		// YAML may start with a brace too, so a failure is not final.
		if documents, err := decodeJSON[T](trimmed); err == nil || len(data) > maxYAML {
			return documents, err
		}
	}
	if len(data) > maxYAML {
		return nil, errors.New("YAML is limited to 64 MiB; use JSON")
	}
	var documents []T
	for r := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		text, err := r.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		var document *T
		if err == nil {
			err = yaml.Unmarshal(text, &document)
		}
		if err != nil {
			return nil, withoutText(err)
		}
		if document != nil {
			documents = append(documents, *document)
		}
	}
}

func decodeJSON[T any](data []byte) ([]T, error) {
	var documents []T
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var document T
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, withoutText(err)
		}
		documents = append(documents, document)
	}
}

func withoutText(err error) error {
	if line := regexp.MustCompile(`yaml: (line \d+):`).FindStringSubmatch(err.Error()); line != nil {
		return errors.New("there is a syntax error near " + line[1])
	}
	if strings.Contains(err.Error(), "cannot start any token") {
		return errors.New("it starts with a character that YAML cannot, such as a tab or a Markdown fence")
	}
	if field := regexp.MustCompile(`into Go struct field \S*?([\w-]+) of type`).FindStringSubmatch(err.Error()); field != nil {
		return errors.New("its field " + field[1] + " has the wrong type")
	}
	return errors.New("it is no object in JSON or YAML")
}
