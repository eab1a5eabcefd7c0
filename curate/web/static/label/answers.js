// What this page knows of each candidate's answers: the server's word, then its own gestures.
//
// A state is {mine, others, check, waiting}. `mine` is null or {answer, inRun}. The rest are for
// review: other people's answers, their check number, and whether it waits for this reviewer.

export class Answers {
  #states = new Map();
  #given = new Set();

  of(member) {
    return this.#states.get(member.id) ?? member.state;
  }

  /** Take the server's states. Unless `complete`, it may lack this page's latest gestures. */
  learn(members, complete) {
    for (const { id, state } of members) {
      if (complete || !this.#given.has(id)) this.#states.set(id, state);
    }
  }

  set(member, state) {
    this.#states.set(member.id, state);
    this.#given.add(member.id);
  }
}
