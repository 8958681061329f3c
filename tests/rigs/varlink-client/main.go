// A client of pttraced that shares no code with it: it uses Debian's Go Varlink library, and knows
// the interfaces only through introspection.
//
//	varlink-client SOCKET probe      tries every declared parameter; prints each method's name
//	varlink-client SOCKET drive PID  records a process; prints each reply as a line of JSON
//
// It fails on a reply or an error that does not fit its declaration.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

const (
	control = "io.pttrace.control"
	service = "org.varlink.service"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type client struct {
	*varlink.Connection
	interfaces map[string]description
}

func connect(socket string) client {
	c := client{must(varlink.NewConnection(ctx, "unix:"+socket)), map[string]description{}}
	var names []string

	check(c.GetInfo(ctx, nil, nil, nil, nil, &names))
	for _, name := range names {
		parsed := must(idl.New(must(c.GetInterfaceDescription(ctx, name))))
		c.interfaces[parsed.Name] = description{parsed}
	}
	return c
}

func (d description) require(t *idl.Type, text json.RawMessage) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))

	decoder.UseNumber()
	check(decoder.Decode(&value))
	if !d.fits(t, value) {
		log.Fatalf("this is not what %s declares: %s", d.Name, text)
	}
}

// send makes a call, and returns a function that takes its next reply.
func (c client) send(d description, method string, in object, flags uint64) func() ([]byte, error) {
	receive := must(c.Send(ctx, d.Name+"."+method, in, flags))

	return func() ([]byte, error) {
		var reply json.RawMessage
		var failure *varlink.Error

		_, err := receive(ctx, &reply)
		if err == nil {
			d.require(d.method(method).Out, reply)
		} else if errors.As(err, &failure) {
			declarer := d
			if failure.Name == service+".ExpectedMore" {
				declarer = c.interfaces[service]
			}
			declarer.require(declarer.errorType(failure.Name), *failure.Parameters.(*json.RawMessage))
		}
		return reply, err
	}
}

// refused calls a method with an example for every parameter but one, which gets `value`. It
// returns the parameter that the daemon calls invalid, if any.
func (c client) refused(d description, method *idl.Method, name string, value any) string {
	in := object{}
	for _, field := range method.In.Fields {
		in[field.Name] = d.examples(field.Type)[0]
	}
	in[name] = value

	var invalid *varlink.InvalidParameter
	if _, err := c.send(d, method.Name, in, 0)(); errors.As(err, &invalid) {
		return invalid.Parameter
	}
	return ""
}

func (c client) probeMethod(d description, method *idl.Method) {
	expect := func(name string, value any, refusal bool) {
		if got := c.refused(d, method, name, value); (got == name) != refusal || !refusal && got != "" {
			log.Fatalf("%s with %s = %v: the invalid parameter is %q", method.Name, name, value, got)
		}
	}

	expect("undeclared", true, true)
	for _, field := range method.In.Fields {
		for _, value := range d.examples(field.Type) {
			expect(field.Name, value, false)
		}
		expect(field.Name, 1.5, true)
		expect(field.Name, nil, field.Type.Kind != idl.TypeMaybe)
	}
	fmt.Println(d.Name + "." + method.Name)
}

func drive(c, watcher client, pid int) {
	d := c.interfaces[control]
	show := func(next func() ([]byte, error)) { fmt.Printf("%s\n", must(next())) }
	call := func(method string, in object) { show(c.send(d, method, in, 0)) }
	nextEvent := watcher.send(d, "Watch", nil, varlink.More)

	show(nextEvent)
	call("Attach", object{"pid": pid, "name": "from-go", "labels": object{"client": "go"}})
	show(nextEvent)
	call("Snapshot", object{"labels": object{"client": "go"}, "reason": "asked"})
	show(nextEvent)
	call("List", nil)
	call("Stop", object{"session": "from-go"})
	show(nextEvent)
	call("Recordings", nil)
	call("Diagnose", nil)
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[1] == "probe":
		c := connect(args[0])
		for _, d := range c.interfaces {
			for _, method := range d.Methods {
				c.probeMethod(d, method)
			}
		}
	case len(args) == 3 && args[1] == "drive":
		drive(connect(args[0]), connect(args[0]), must(strconv.Atoi(args[2])))
	default:
		log.Fatal("usage: varlink-client SOCKET probe | drive PID")
	}
}
