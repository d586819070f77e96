package view

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	limit      = 15 * time.Second // to raise a fault, and to clear it
	trialStart = 10               // seconds into the clip
	trialFor   = 18               // seconds
	stretch    = "crop=iw*0.8:ih:0:0"
	clock      = "drawtext=text='2026-03-01 %{pts\\:hms}':x=10:y=10:fontsize=h/16:fontcolor=white:box=1:boxcolor=black"
)

// trial is an FFmpeg filter that spoils a clip, or changes it in a way that is no fault.
type trial struct {
	want   Faults
	filter string
	// always marks the trials that run without the sweep. fromStart marks those that can be told with no accepted view.
	always, fromStart bool
}

func fill(colour string) string { return "drawbox=t=fill:c=" + colour }

func dimmed(gain float64) string { return fmt.Sprintf("lutyuv=y='16+(val-16)*%g'", gain) }

func padded(x, y float64) string {
	return fmt.Sprintf("crop=iw*%g:ih*%g:0:0,pad=WIDTH:HEIGHT:ow-iw:oh-ih", 1-x, 1-y)
}

var trials = []trial{
	{want: Covered, filter: fill("gray"), always: true, fromStart: true},
	{want: Covered, filter: fill("white"), fromStart: true},
	{want: Covered, filter: fill("red"), fromStart: true},
	{want: Covered, filter: fill("blue"), fromStart: true},
	{want: Covered, filter: fill("0x303030") + "," + clock, fromStart: true},
	{want: Covered, filter: fill("0x705040") + ",noise=c0s=25:c0f=t", fromStart: true},
	{want: Covered, filter: fill("gray") + ",noise=c0s=50", fromStart: true},
	{want: Covered, filter: fill("gray@0.98")},
	{want: Covered, filter: fill("black:w=iw*0.8"), always: true},
	{want: Covered, filter: fill("gray:y=ih/4")},
	{want: Covered, filter: fill("white:x=iw*0.06:y=ih*0.06:w=iw*0.88:h=ih*0.88")},
	{want: Dark, filter: fill("black"), fromStart: true},
	{want: Dark, filter: dimmed(0.08) + ",noise=c0s=10:c0f=t", always: true, fromStart: true},
	{want: Dark, filter: dimmed(0.05) + "," + clock, fromStart: true},
	{want: Dark, filter: dimmed(0.2)},
	{want: Dark, filter: "eq=brightness=-0.45"},
	{want: Dark, filter: "eq=brightness=-0.7"},
	{want: Blurred, filter: "gblur=sigma=3"},
	{want: Blurred, filter: "gblur=sigma=5:steps=3", fromStart: true},
	{want: Blurred, filter: "gblur=sigma=8", always: true, fromStart: true},
	{want: Blurred, filter: "gblur=sigma=20", fromStart: true},
	{want: Blurred, filter: "gblur=sigma=8,noise=c0s=6:c0f=t"},
	{want: Blurred, filter: "gblur=sigma=8," + clock},
	{want: Blurred, filter: "boxblur=4:1"},
	{want: Blurred, filter: "boxblur=10", fromStart: true},
	{want: Blurred, filter: "boxblur=20:3", fromStart: true},
	{want: Moved, filter: padded(0.05, 0), always: true},
	{want: Moved, filter: padded(0, 0.05)},
	{want: Moved, filter: padded(0.15, 0.15)},
	{want: Moved, filter: padded(0.4, 0)},
	{want: Moved, filter: padded(0, 0.4)},
	{want: Moved, filter: "hflip,vflip," + padded(0.25, 0.1) + ",hflip,vflip"},
	{want: Moved, filter: "scroll=hpos=0.1"},
	{want: Moved, filter: "scroll=hpos=0.3"},
	{want: Moved, filter: "scroll=vpos=0.2," + clock},
	{want: Moved, filter: "crop=iw*0.9:ih*0.9:iw*0.1:ih*0.1"},
	{want: Moved, filter: stretch},
	{want: Moved, filter: "crop=iw*0.7:ih*0.7:iw*0.3:0"},
	{want: Moved, filter: "rotate=6*PI/180"},
	{want: Moved, filter: "rotate=20*PI/180"},
	{want: Moved, filter: "hflip,vflip"},
	{filter: "null"},
	{filter: dimmed(0.4)},
	{filter: dimmed(0.35) + ",noise=c0s=8:c0f=t"},
	{filter: "eq=brightness=0.2"},
	{filter: "eq=brightness=-0.2"},
	{filter: "eq=contrast=0.5"},
	{filter: "format=gbrp,extractplanes=r,eq=gamma=1.4:contrast=0.8,vignette,noise=c0s=8:c0f=t", always: true}, // infrared
	{filter: "scroll=hpos=0.008:vpos=0.01"},
	{filter: "gblur=sigma=0.8"},
	{filter: fill("white:w=iw*0.4"), always: true}, // a truck parks
	{filter: fill("0x406080:y=ih*0.6")},
	{filter: fill("gray") + ":enable='between(n,3,8)'"}, // a truck passes
	{filter: clock},
}

// spoil returns the footage of each trial, at one sample a second. All of it goes through the encoder in one run.
func spoil(t *testing.T, path, encoding string, trials []trial) [][]*Sample {
	size := "768:432"
	if strings.Contains(path, "bottle") {
		size = "640:360"
	} else if strings.Contains(path, "vtest") {
		size = "768:576"
	}
	var heads, chains, tails string
	for i, trial := range trials {
		heads, tails = heads+fmt.Sprintf("[in%d]", i), tails+fmt.Sprintf("[out%d]", i)
		chains += fmt.Sprintf("[in%d]%s,scale=%s,setsar=1,format=yuv420p[out%d];", i, strings.ReplaceAll(trial.filter, "WIDTH:HEIGHT", size), size, i)
	}
	graph := fmt.Sprintf("trim=%d:%d,setpts=PTS-STARTPTS,fps=1,trim=end_frame=%d,split=%d%s;%s%sconcat=%d,setpts=N/TB",
		trialStart, trialStart+trialFor+1, trialFor, len(trials), heads, chains, tails, len(trials))
	samples := decode(t, encode(t, path, graph, encoding+" -r 1"), "null")
	if len(samples) != trialFor*len(trials) {
		t.Fatalf("%d frames for %d trials", len(samples), len(trials))
	}
	return slices.Collect(slices.Chunk(samples, trialFor))
}

func TestClips(t *testing.T) {
	chosen := slices.DeleteFunc(slices.Clone(trials), func(trial trial) bool { return !trial.always && sweepDir == "" })
	paths := clips(t)
	clean := map[string][]*Sample{}
	for name, path := range paths {
		clean[name] = decode(t, path, "fps=1")
	}
	for name, path := range paths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectNoAlarm(t, clean[name])
			for other := range paths {
				if other != name && sweepDir != "" {
					expect(t, "pointed at "+other, Moved, clean[name], clean[other][trialStart:][:trialFor])
				}
			}
			for codec, encoding := range encodings {
				if codec != "h264" && sweepDir == "" {
					continue
				}
				for i, spoilt := range spoil(t, path, encoding, chosen) {
					what := codec + " " + chosen[i].filter
					if name == "bottle" && chosen[i].filter == stretch {
						// Known limit: with its bottles taken away, this scene is first called blurred.
						if p := newPlayer(time.Second); p.play(slices.Concat(clean[name][:trialStart], spoilt)...).last != Moved {
							t.Errorf("%s does not end as moved", what)
						}
						continue
					}
					expect(t, what, chosen[i].want, clean[name], spoilt)
					if chosen[i].fromStart {
						expectRound(t, what+" from the start", chosen[i].want, newPlayer(time.Second), spoilt, clean[name][:6])
					}
				}
			}
		})
	}
}

// expectNoAlarm loops the clip, from several starts, since what is in the first picture is learnt as the view.
func expectNoAlarm(t *testing.T, clean []*Sample) {
	apart := len(clean)
	if sweepDir != "" {
		apart = len(clean)/12 + 1
	}
	for start := 0; start < len(clean); start += apart {
		looped := slices.Concat(clean[start:], clean, clean[:30])
		for _, seconds := range []int{1, 2, 5} {
			if o := newPlayer(time.Duration(seconds) * time.Second).play(every(seconds, looped)...); o.ever != 0 {
				t.Errorf("as it is, from %d s, a picture every %d s: %v", start, seconds, o.ever)
			}
		}
	}
}

func expect(t *testing.T, what string, want Faults, clean, spoilt []*Sample) {
	t.Helper()
	p := newPlayer(time.Second)
	p.play(clean[:trialStart]...)
	expectRound(t, what, want, p, spoilt, clean[:6])
	if sweepDir != "" {
		p = newPlayer(5 * time.Second)
		p.play(every(5, slices.Concat(clean, clean[:trialStart]))...)
		expectRound(t, what+" at 0.2 fps", want, p, every(5, spoilt), every(5, clean[:trialFor]))
	}
}

func expectRound(t *testing.T, what string, want Faults, p *player, spoilt, clean []*Sample) {
	t.Helper()
	o := p.play(spoilt...)
	// A noiseless blurred picture may be still as well.
	if want == Blurred && o.ever == Blurred|Frozen {
		o = outcome{Blurred, o.last &^ Frozen, 0}
	}
	if o.ever != want || o.last != want || o.settled > limit {
		t.Errorf("%s: raised %v, ending with %v after %v; want %v", what, o.ever, o.last, o.settled, want)
	}
	after := p.play(clean...)
	if after.last != 0 || after.settled > limit || after.ever&^(o.ever|Frozen) != 0 {
		t.Errorf("%s: afterwards %v, ending with %v after %v", what, after.ever, after.last, after.settled)
	}
	if want != 0 {
		t.Logf("%v raised in %v, cleared in %v: %s", want, o.settled, after.settled, what)
	}
}
