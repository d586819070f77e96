package sheet

import "testing"

func TestOnlyWhatASpreadsheetWouldChangeIsMarked(t *testing.T) {
	for _, name := range []string{
		"=SUM(A1)", "-dock", "+dock", "@dock", "＝A1", " =A1", "\t=A1", "'dock", "#REF!", "007", "1e5", "1.50", "1,5", "50%", "$5", "(5)",
		"3-4", "2026-01-02", "2026-01-02T10:00Z", "10:30", "9 am", "MAR1", "Sept 2", "1-dec", "true", "FALSE", "１２",
	} {
		if got := Text(name); got != "'"+name {
			t.Errorf("%q is written as %q", name, got)
		}
	}
	for _, name := range []string{"", "dock", "dock-1", "a=b", "2nd floor", "A1", "T2", "PA-3", "may", "market1", "truest", "Tür 1", "入口", "_1st"} {
		if got := Text(name); got != name {
			t.Errorf("%q is written as %q", name, got)
		}
	}
}
