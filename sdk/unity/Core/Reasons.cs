namespace Culvert
{
    /// <summary>The values of <see cref="CulvertException.Reason"/>.</summary>
    public static class Reasons
    {
        /// <summary>The text is not a ticket, or names no way in that this library has.</summary>
        public const string TicketInvalid = "ticket_invalid";
        /// <summary>The token is malformed, altered or unsigned.</summary>
        public const string TokenInvalid = "token_invalid";
        /// <summary>The token was not used in time.</summary>
        public const string TokenExpired = "token_expired";
        /// <summary>The token has been used.</summary>
        public const string TokenSpent = "token_spent";
        /// <summary>The token is for another relay, or an earlier run of this one.</summary>
        public const string WrongRelay = "wrong_relay";
        /// <summary>The connection belongs to another app or player.</summary>
        public const string WrongPlayer = "wrong_player";
        /// <summary>The server's certificate is not the pinned one.</summary>
        public const string PinMismatch = "pin_mismatch";
        /// <summary>The relay or broker cannot be reached.</summary>
        public const string Unreachable = "unreachable";
        /// <summary>The server has too many connections starting at once.</summary>
        public const string Busy = "busy";
        /// <summary>The broker cannot serve the call now, or something else answered in its place.</summary>
        public const string Unavailable = "unavailable";
        /// <summary>The broker does not accept the key or secret.</summary>
        public const string Unauthorized = "unauthorized";
        /// <summary>A limit was reached, which the message names.</summary>
        public const string LimitReached = "limit_reached";
        /// <summary>Reliable messages did not reach a member, or may not have.</summary>
        public const string MessagesLost = "messages_lost";
        /// <summary>A message or file is over the size that the error names.</summary>
        public const string TooLarge = "too_large";
        /// <summary>The member may not send.</summary>
        public const string NotPermitted = "not_permitted";
        /// <summary>The sender is over its rate.</summary>
        public const string RateLimited = "rate_limited";
        /// <summary>A reliable message would have had to wait.</summary>
        public const string BacklogFull = "backlog_full";
        /// <summary>The other player is not in the pipe, or is away.</summary>
        public const string NoSuchMember = "no_such_member";
        /// <summary>The other member turned a stream down, or gave it up.</summary>
        public const string Refused = "refused";
        /// <summary>One of the two members closed the stream.</summary>
        public const string StreamClosed = "stream_closed";
        /// <summary>The other member cancelled a file's transfer.</summary>
        public const string Canceled = "canceled";
        /// <summary>What came is not the file that was offered.</summary>
        public const string WrongHash = "wrong_hash";
        /// <summary>A file was written to while it was being sent.</summary>
        public const string SourceChanged = "source_changed";
        /// <summary>A file would leave its receiver too little room.</summary>
        public const string DiskFull = "disk_full";
        /// <summary>The sender's or the receiver's disk failed in any other way.</summary>
        public const string StorageFailed = "storage_failed";
        /// <summary>The member chose to go.</summary>
        public const string Left = "left";
        /// <summary>The same player joined the pipe again.</summary>
        public const string Replaced = "replaced";
        /// <summary>The game server removed the member.</summary>
        public const string Kicked = "kicked";
        /// <summary>The game server ended the match, or an owner closed its pipe.</summary>
        public const string MatchEnded = "match_ended";
        /// <summary>The match is on another relay now.</summary>
        public const string Moved = "moved";
        /// <summary>The member did not take what was sent to it.</summary>
        public const string SlowReceiver = "slow_receiver";
        /// <summary>The relay is stopping.</summary>
        public const string Shutdown = "shutdown";
        /// <summary>The connection failed.</summary>
        public const string ConnectionLost = "connection_lost";
        /// <summary>The other end stopped answering.</summary>
        public const string Timeout = "timeout";
        /// <summary>The other end sent something malformed or forbidden.</summary>
        public const string Protocol = "protocol_error";
        /// <summary>Voice needs libopus, which was not found.</summary>
        public const string OpusMissing = "opus_missing";
        /// <summary>There is no microphone, or the game may not use it.</summary>
        public const string MicrophoneUnavailable = "microphone_unavailable";
        /// <summary>The other end is too old or too new for this.</summary>
        public const string UnsupportedVersion = "unsupported_version";
    }
}
