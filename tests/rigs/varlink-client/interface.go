// Holds values against the interface that the daemon describes.
package main

import (
	"encoding/json"
	"log"

	"github.com/varlink/go/varlink/idl"
)

type object = map[string]any

type description struct{ *idl.IDL }

func (d description) method(name string) *idl.Method {
	for _, method := range d.Methods {
		if method.Name == name {
			return method
		}
	}
	log.Fatalf("%s declares no method %s", d.Name, name)
	return nil
}

func (d description) alias(name string) *idl.Type {
	for _, alias := range d.Aliases {
		if alias.Name == name {
			return alias.Type
		}
	}
	log.Fatalf("%s declares no type %s", d.Name, name)
	return nil
}

func (d description) errorType(qualified string) *idl.Type {
	for _, declared := range d.Errors {
		if d.Name+"."+declared.Name == qualified {
			return declared.Type
		}
	}
	log.Fatalf("%s declares no error %s", d.Name, qualified)
	return nil
}

func declares(t *idl.Type, name string) bool {
	for _, field := range t.Fields {
		if field.Name == name {
			return true
		}
	}
	return false
}

// fits tells whether a decoded value has this type, with no field missing and none to spare.
func (d description) fits(t *idl.Type, value any) bool {
	switch t.Kind {
	case idl.TypeMaybe:
		return value == nil || d.fits(t.ElementType, value)
	case idl.TypeAlias:
		return d.fits(d.alias(t.Alias), value)
	}

	switch value := value.(type) {
	case bool:
		return t.Kind == idl.TypeBool
	case json.Number:
		_, err := value.Int64()
		return t.Kind == idl.TypeInt && err == nil
	case string:
		return t.Kind == idl.TypeString || t.Kind == idl.TypeEnum && declares(t, value)
	case []any:
		fits := t.Kind == idl.TypeArray
		for _, item := range value {
			fits = fits && d.fits(t.ElementType, item)
		}
		return fits
	case object:
		return d.objectFits(t, value)
	}
	return false
}

func (d description) objectFits(t *idl.Type, value object) bool {
	fits := t.Kind == idl.TypeStruct || t.Kind == idl.TypeMap
	for name, member := range value {
		fits = fits && (declares(t, name) || t.Kind == idl.TypeMap && d.fits(t.ElementType, member))
	}
	for _, field := range t.Fields {
		fits = fits && d.fits(field.Type, value[field.Name])
	}
	return fits
}

// examples gives values of a parameter's type that name no process and no session.
func (d description) examples(t *idl.Type) []any {
	switch t.Kind {
	case idl.TypeMaybe:
		return d.examples(t.ElementType)
	case idl.TypeAlias:
		return d.examples(d.alias(t.Alias))
	case idl.TypeStruct:
		value := object{}
		for _, field := range t.Fields {
			value[field.Name] = d.examples(field.Type)[0]
		}
		return []any{value}
	case idl.TypeBool:
		return []any{false}
	case idl.TypeInt:
		return []any{0}
	case idl.TypeString:
		return []any{"none"}
	case idl.TypeArray:
		return []any{d.examples(t.ElementType)}
	case idl.TypeMap:
		return []any{object{"key": d.examples(t.ElementType)[0]}}
	case idl.TypeEnum:
		var words []any
		for _, field := range t.Fields {
			words = append(words, field.Name)
		}
		return words
	}
	log.Fatalf("no example for a type of kind %d", t.Kind)
	return nil
}
