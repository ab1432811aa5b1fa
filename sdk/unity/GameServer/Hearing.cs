using System;

namespace Culvert.GameServer
{
    /// <summary>Whose messages a member gets.</summary>
    public enum Hearing
    {
        /// <summary>Broadcasts, and messages addressed to it.</summary>
        All,

        /// <summary>The same, but only from the speakers on its list in the pipe's hearing table.</summary>
        Listed,

        /// <summary>Also messages addressed to others.</summary>
        Everything,
    }

    /// <summary>The broker's words for each <see cref="Hearing"/>.</summary>
    internal static class HearingWords
    {
        private static readonly string[] Words = { "all", "listed", "everything" };

        public static string Word(this Hearing hearing) => Words[(int)hearing];

        public static Hearing Parse(string word) => (Hearing)Math.Max(Array.IndexOf(Words, word), 0);
    }
}
