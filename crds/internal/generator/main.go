//go:build ignore

// This program builds only while crds/generate.sh has made the package that it imports.
package main

import (
	"log"

	openapi "github.com/kvcache-operator/kvcache-operator/crds/_openapi"
	"github.com/kvcache-operator/kvcache-operator/crds/internal/generator"
)

func main() {
	if err := generator.Run(openapi.GetOpenAPIDefinitions); err != nil {
		log.Fatal(err)
	}
}
