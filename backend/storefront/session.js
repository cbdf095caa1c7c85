// Who is logged in. All tabs share one cookie, so they follow each other's logins.

import { failureOf, get, post } from "./api.js";
import { pause } from "./dom.js";

/**
 * A localStorage key for the user who was last seen logged in. It tells the other tabs, saves anonymous visitors a
 * request that would get 401, and keeps a user logged in on the page while the backend is away.
 */
const HINT = "levee-user";
/** Set from "Log out" until the backend has ended the login, so that a reload does not give it up. */
const LEAVING = "levee-logging-out";
/** Set while there may be a login whose user is not known yet. */
const MAYBE = "levee-logged-in";
const RETRY = 2000;

/** @typedef {import("./api.js").User} User */

/** It sends `change` whenever what it knows changes. */
class Session extends EventTarget {
  /** @type {User | undefined} */
  user = JSON.parse(localStorage.getItem(HINT) ?? "null") ?? undefined;
  /** @type {"loginUnknown" | "logOutPending" | undefined} */
  trouble;

  constructor() {
    super();
    addEventListener("storage", ({ key, newValue }) => {
      if (key === HINT) this.#show(JSON.parse(newValue ?? "null") ?? undefined);
    });
  }

  /** Asks the backend whether the login still holds, until it answers. */
  async resume() {
    if (localStorage.getItem(LEAVING)) return this.logOut();
    // A shop's own site can set the cookie, and then says so in its link.
    if (new URLSearchParams(location.search).has("login")) localStorage.setItem(MAYBE, "yes");
    while (this.user || localStorage.getItem(MAYBE)) {
      const asked = this.user;
      try {
        const user = await get("/user/me");
        return void (this.user === asked && this.#set(user));
      } catch (error) {
        if (this.user === asked && this.notice(failureOf(error)).code !== "unauthorized") this.#show(asked, "loginUnknown");
        await pause(RETRY);
      }
    }
  }

  /** @param {{phone: string, code?: string, password?: string}} credentials */
  async logIn(credentials) {
    localStorage.removeItem(LEAVING);
    await post("/user/login", credentials);
    this.#set(await get("/user/me"));
  }

  async logOut() {
    localStorage.setItem(LEAVING, "yes");
    while (localStorage.getItem(LEAVING)) {
      const failure = await post("/user/logout").catch(failureOf);
      if (!failure || failure.code === "unauthorized") {
        localStorage.removeItem(LEAVING);
        return this.#set(undefined);
      }
      this.#show(this.user, "logOutPending");
      await pause(RETRY);
    }
  }

  /**
   * Forgets the user if this failure says that the login has expired.
   * @param {import("./api.js").Failure} failure
   */
  notice(failure) {
    if (failure.code === "unauthorized") this.#set(undefined);
    return failure;
  }

  /** @param {User | undefined} user */
  #set(user) {
    localStorage.removeItem(MAYBE);
    localStorage.setItem(HINT, JSON.stringify(user ?? null));
    this.#show(user);
  }

  /**
   * @param {User | undefined} user
   * @param {Session["trouble"]} [trouble]
   */
  #show(user, trouble) {
    [this.user, this.trouble] = [user, trouble];
    this.dispatchEvent(new Event("change"));
  }
}

export const session = new Session();
