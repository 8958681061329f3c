# shellcheck shell=bash
call() {
    printf '{"method":"io.pttrace.control.%s","parameters":{%s}}\0' "$1" "${2-}"
}

which='"session":"shop","pid":7,"unit":"shop","labels":{"team":"a"},"all":true,"reason":"slow"'
functions='"onCall":["main@libc.so.6"],"onSlow":["serve:20ms"]'

call Attach '"pid":7,"name":"shop","labels":{"a":"b"},"engines":["pt","sample"],"atExec":true,
    "bufferBytes":65536,"ptBufferBytes":4096,"filter":"0x1-0x2,main","timing":"high"' >attach
call Attach '"unit":"shop@1.service","frequency":99,"stacks":"fp","stackBytes":512,"onExit":true,
    "awaitFunctions":true,"maxProbeRate":9,"minIntervalNs":1,"maxSnapshots":2,'"$functions" >unit
call Snapshot "$which"',"recordingLabels":{"k":"\u00e9"}' >snapshot
call Arm "$which,$functions"',"durationNs":1000' >arm
call Stop "$which"',"snapshot":true' >stop
call Remove '"recording":"shop-1"' >remove
for method in List Recordings Counters Diagnose; do
    call "$method"
done >several
printf '%s\0' '{"method":"io.pttrace.control.Watch","more":true,"oneway":false,"upgrade":null}' \
    '{"method":"org.varlink.service.GetInfo"}' \
    '{"method":"org.varlink.service.GetInterfaceDescription","parameters":{"interface":"a"}}' >service
