package sparkplug

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"testing"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
)

func (r *rig) reconfigure(cameras ...feed.Camera) {
	r.t.Helper()
	check(r.t, r.feed.Reconfigure(cameras, feed.Shifts{}, []string{Reader}, 0))
}

func TestAReloadTouchesOnlyTheChangedDevices(t *testing.T) {
	r := newRig(t, "yard")
	r.config.Commands, r.pace.rebirth = true, 0
	dock, yard := r.store.Cameras[0], r.store.Cameras[1]
	r.see("dock", 1)
	r.see("yard", 2)
	r.cross("yard", "gate", time.Now())
	r.start()
	r.awaitLive("", "cameras/yard/lines/gate/in", int64(1))
	r.awaitAcknowledged()

	dock.Title = "Dock 1"
	r.reconfigure(dock, feed.Camera{Name: "yard", Labels: []string{"dog"}, Lines: []feed.Part{{Name: "flap"}}})
	r.await("DDEATH", "yard")
	birth := r.await("DBIRTH", "yard", "reason", "starting", "counts/dog", nil, "lines/flap/in", int64(0))
	if _, listed := birth.metrics["zones/bay/count"]; listed {
		t.Error("the new birth lists the old zone")
	}
	r.awaitLive("", "cameras/yard/lines/gate/in", nil)
	r.publish("plant/DCMD/box/yard", command(set("Device Control/Reset Line/flap", true)), false)
	r.log.Await(t, `camera=yard line=flap by=sparkplug who="a host in group plant, through broker `+r.broker.Address)

	r.reconfigure(dock, yard)
	r.awaitLive("yard", "lines/gate/in", int64(1))
	r.cross("yard", "gate", time.Now())
	r.reconfigure(dock, feed.Camera{Name: "shed"})
	r.await("DBIRTH", "shed")
	r.awaitLive("", "cameras/yard/quality", nil)
	r.awaitCrossings(2)
	r.publish("plant/DCMD/box/yard", command(set(resetTotalsMetric, true)), false)
	r.awaitCount(&r.node.stats.ignoredCommands, 1)

	for i := range 1000 {
		r.reconfigure(dock, feed.Camera{Name: fmt.Sprint("hut", i/3%5), Rules: []feed.Part{{Name: fmt.Sprint(i)}}})
	}
	r.reconfigure(dock, feed.Camera{Name: "last"})
	r.await("DBIRTH", "last")
	ofDock := r.all(func(m message) bool { return m.device == "dock" && m.value("event/kind") != "quality_changed" })
	if len(ofDock) != 1 || r.count("NBIRTH") != 1 || r.count("DBIRTH")-r.count("DDEATH") != 2 {
		t.Errorf("%d NBIRTH, %d DBIRTH and %d DDEATH; the unchanged camera had %v", r.count("NBIRTH"), r.count("DBIRTH"), r.count("DDEATH"), ofDock)
	}

	r.publish(ncmd, command(set(rebirthMetric, true)), false)
	if _, listed := r.await("NBIRTH", "", "cameras/last/reason", "starting").metrics["cameras/yard/reason"]; listed {
		t.Error("the next NBIRTH lists the removed camera")
	}
	r.log.Await(t, "name=rebirth by=sparkplug who=")
	r.publish(ncmd, command(set(nextServerMetric, true)), false)
	r.log.Await(t, "name=next_server by=sparkplug who=")
}

func TestAnAddedCameraLosesNoEventWhileItsDeviceIsDead(t *testing.T) {
	r := newRig(t)
	r.pace.linger = 0
	r.start()
	r.await("DBIRTH", "dock")
	r.reconfigure(r.store.Cameras[0], feed.Camera{Name: "shed", Labels: []string{"person"}, Lines: []feed.Part{{Name: "gate"}}})
	r.see("shed", 1)
	r.cross("shed", "gate", time.Now())
	r.await("DDATA", "shed", "event/kind", "line_crossed")
	r.feed.State(pipeline.State{Camera: "shed", Time: time.Now(), Quality: pipeline.Bad, Reason: pipeline.ReasonOffline})
	r.await("DDEATH", "shed")
	r.cross("shed", "gate", time.Now())
	r.await("NDATA", "", "event/camera", "shed", "event/kind", "line_crossed")
	r.see("shed", 1)
	r.await("DBIRTH", "shed", "lines/gate/in", int64(2))
	if births := r.count("NBIRTH"); births != 1 {
		t.Errorf("%d NBIRTH", births)
	}
}

func TestANodeMovesToABrokerThatWantsACertificate(t *testing.T) {
	r := newRig(t)
	r.see("dock", 1)
	r.start()
	r.await("DBIRTH", "dock", "quality", "good")
	r.node.Close()
	r.await("DDEATH", "dock")
	r.await("NDEATH", "")

	ours, foreign := testbroker.NewCertificates(t), testbroker.NewCertificates(t)
	secured := testbroker.Start(t, testbroker.Options{Certificates: ours, ClientCertificate: true})
	host := secured.Subscribe()
	authority, err := os.ReadFile(ours.CA)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	startAs := func(files *testbroker.Certificates) {
		identity, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		check(t, err)
		r.config.Brokers = []broker.Broker{{Address: secured.Address, TLS: true}}
		r.config.TLS = &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}}
		r.start()
	}
	startAs(foreign)
	r.log.Await(t, "cannot connect")
	r.node.Close()
	if births := r.node.stats.births.Load(); births > 0 {
		t.Error("it was born with another authority's certificate")
	}
	startAs(ours)
	if host.Await("spBv1.0/plant/DBIRTH/box/dock", nil); !r.node.Connected() {
		t.Error("it does not say that it is connected")
	}
}
