package modbus

import (
	"hash/crc32"
	"math"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

const mapVersion = 1

// The codes of quality. None is 0, so a PLC's cleared memory is never good.
const (
	qualityGood = 1 + iota
	qualityStale
	qualityBad
)

func qualityCode(quality pipeline.Quality) uint32 {
	switch quality {
	case pipeline.Good:
		return qualityGood
	case pipeline.Stale:
		return qualityStale
	default:
		return qualityBad
	}
}

// head starts every block, so that one read holds both the values and the grounds to believe them.
func head(prefix string, heartbeat, quality uint32, values ...Register) []Register {
	return append([]Register{
		word(0, prefix+"heartbeat", heartbeat, "Rises every second, from 1 to 32767 and round again"),
		word(1, prefix+"quality", quality, "1 good, 2 stale, 3 bad"),
	}, values...)
}

// layout gives the registers of one of the view's blocks, with addresses from 0.
func layout(b Block, view feed.View, heartbeat uint32) []Register {
	quality := qualityCode(view.State.Quality)
	switch b.Kind {
	case KindZone:
		return head("zones/"+b.Name+"/", heartbeat, quality, zoneValues(b, view.State)...)
	case KindLine:
		return head("lines/"+b.Name+"/", heartbeat, quality, lineValues(b, view.Lines[b.Name])...)
	case KindRule:
		raised, known := view.State.Rules[b.Name]
		return head("rules/"+b.Name+"/", heartbeat, quality,
			word(2, "rules/"+b.Name, flag(raised, known && quality == qualityGood), "1 raised, 0 clear, 65535 unknown"))
	case KindClassifier:
		class, known := view.State.Classes[b.Name]
		known, prefix := known && quality == qualityGood, "classifiers/"+b.Name+"/"
		return head(prefix, heartbeat, quality,
			word(2, prefix+"class_id", small(class.ID, known && class.ID >= 0), "The label's line in the labels file, from 0; 65535 is unknown"),
			word(3, prefix+"confidence_permille", small(int(math.Round(float64(class.Confidence)*1000)), known), "0 to 1000; 65535 is unknown"))
	default:
		return head("", heartbeat, quality, cameraValues(b, view.State)...)
	}
}

func cameraValues(b Block, state pipeline.State) []Register {
	good := state.Quality == pipeline.Good && len(state.Counts) > 0 // a camera with no detector counts nothing
	warnings := 0
	for _, reason := range state.Warnings {
		if reason >= pipeline.ReasonFrozen {
			warnings |= 1 << (reason - pipeline.ReasonFrozen)
		}
	}
	values := []Register{
		word(2, "reason_code", small(state.Reason.Code(), true), "Why quality is not good; 0 is ok"),
		word(3, "warnings", small(warnings, true), "Sum of 1 frozen, 2 covered, 4 dark, 8 blurred, 16 moved"),
		doubleWord(4, "blind_seconds", large(int64(state.Blind/time.Second)), "Whole seconds in which nothing was counted"),
	}
	if len(b.classes) == 0 {
		all := 0
		for _, n := range state.Counts {
			all += n
		}
		return append(values, word(cameraCounts, "count", small(all, good), "Objects of any class in view; 65535 is unknown"))
	}
	for i, class := range b.classes {
		values = append(values, word(cameraCounts+i, "counts/"+class, small(state.Counts[class], good),
			"Objects of this class in view; 65535 is unknown"))
	}
	return values
}

func zoneValues(b Block, state pipeline.State) []Register {
	zone, known := state.Zones[b.Name]
	known = known && state.Quality == pipeline.Good
	prefix := "zones/" + b.Name + "/"
	values := []Register{
		word(2, prefix+"count", small(zone.Count, known), "Objects in the zone; 65535 is unknown"),
		word(3, prefix+"occupied", flag(zone.Occupied, known), "1 occupied, 0 empty, 65535 unknown"),
	}
	for i, class := range b.classes {
		values = append(values, word(zoneCounts+i, prefix+"by_label/"+class, small(zone.ByLabel[class], known),
			"Objects of this class in the zone; 65535 is unknown"))
	}
	return values
}

func lineValues(b Block, line feed.LineTotals) []Register {
	prefix := "lines/" + b.Name + "/"
	return []Register{
		doubleWord(2, prefix+"in", uint32(line.In), "All crossings in"),
		doubleWord(4, prefix+"out", uint32(line.Out), "All crossings out"),
		doubleWord(6, prefix+"since_reset/in", uint32(line.SinceReset.In), "Crossings in since the last reset"),
		doubleWord(8, prefix+"since_reset/out", uint32(line.SinceReset.Out), "Crossings out since the last reset"),
	}
}

func (s Snapshot) boxLayout() []Register {
	box, quality, fallback := s.Box, uint32(qualityBad), uint32(unknown)
	if box.Status != nil {
		quality, fallback = qualityGood, flag(box.Status.CPUFallback(), true)
	}
	clock, freeMB := uint32(unknown), uint32(unknown32)
	if box.ClockSynchronised != nil {
		clock = flag(*box.ClockSynchronised, true)
	}
	if box.DiskFreeBytes != nil {
		freeMB = large(*box.DiskFreeBytes / 1e6)
	}
	notGood := 0
	for _, view := range s.Cameras {
		if view.State.Quality != pipeline.Good {
			notGood++
		}
	}
	return head("", s.Heartbeat, quality,
		word(2, "map_version", mapVersion, "Rises when a release gives spare registers a meaning"),
		word(3, "cpu_fallback", fallback, "1 fell back to the CPU, 0 did not, 65535 unknown"),
		word(4, "store_alarm", alarmCode(box.StoreAlarm), "0 none, 1 disk_full, 2 damaged, 3 write_failed"),
		word(5, "clock_synchronised", clock, "1 yes, 0 no, 65535 unknown"),
		word(6, "gpu_temperature_c", rounded(box.GPUTemperatureC), "Degrees Celsius of the hottest card; 65535 is unknown"),
		word(7, "disk_used_percent", rounded(box.DiskUsedPercent), "Of the disk that holds state_dir; 65535 is unknown"),
		doubleWord(8, "disk_free_mb", freeMB, "Millions of bytes; 4294967295 is unknown"),
		doubleWord(10, "backlog", large(int64(box.Backlog)), "Events that wait for a broker"),
		doubleWord(12, "epoch_code", epochCode(s.Epoch), "Changes when the store is new, and so totals start again"),
		word(14, "cameras", small(len(s.Cameras), true), "Cameras in the config"),
		word(15, "cameras_not_good", small(notGood, true), "Cameras whose quality is stale or bad"),
	)
}

func alarmCode(alarm string) uint32 {
	switch alarm {
	case "":
		return 0
	case feed.AlarmDiskFull:
		return 1
	case feed.AlarmDamaged:
		return 2
	default:
		return 3
	}
}

// epochCode is never 0 nor unknown.
func epochCode(epoch string) uint32 { return crc32.ChecksumIEEE([]byte(epoch))%math.MaxInt32 + 1 }
