// What 100% is. Every share on the page comes from here.
import { data } from "./stacks.js";
import { amount, percent } from "./text.js";

export class Scale {
  // `sums` are those of the chosen threads and stretch of time.
  constructor(profile, sums) {
    Object.assign(this, { profile, sums, isComparison: Boolean(profile.base) });
    this.counted = data.about.counted;
    // Weights are compared as parts of the base, as in the terminal, unless a thread had none.
    this.whole = (this.isComparison && !profile.byShare && sums.base) || sums.weight;
  }

  partOf = (weight) => (this.whole ? weight / this.whole : 0);
  earlierPartOf = ({ base }) => (this.sums.base ? base / this.sums.base : 0);
  changeOf = (sums) => this.partOf(sums.weight) - this.earlierPartOf(sums);
  ratioOf = (sums) => this.partOf(sums.weight) / this.earlierPartOf(sums);

  share = (weight) => percent(weight, this.whole);
  was = ({ base }) => percent(base, this.sums.base);
  amount = (weight) => amount(this.profile, weight);

  change(sums) {
    const change = this.changeOf(sums);
    const size = percent(Math.abs(change), 1);
    return size === percent(0, 1) ? size : (change > 0 ? "+" : "-") + size;
  }
}
