using System;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Networking;
using UnityEditor;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>Adds the region list, "Find Best Region" and this user's API key.</summary>
    [CustomEditor(typeof(RelayPipe))]
    public sealed class RelayPipeInspector : NetworkPipeInspector
    {
        private static readonly string[] PlainFields =
            { nameof(RelaySettings.Name), nameof(RelaySettings.BrokerUrl), nameof(RelaySettings.BrokerPin), nameof(RelaySettings.AllowPlaintext) };

        private CancellationTokenSource? cancel;
        private Task<RegionReport>? finding;
        private RegionReport? report;
        private string? failure;

        /// <inheritdoc/>
        public override bool RequiresConstantRepaint() => finding != null || base.RequiresConstantRepaint();

        /// <inheritdoc/>
        protected override void DrawSettings()
        {
            foreach (string field in PlainFields)
            {
                EditorGUILayout.PropertyField(Setting(field));
            }
            var region = Setting(nameof(RelaySettings.Region));

            // The controls may change only between one layout and the next.
            if (Event.current.type == EventType.Layout && finding is { IsCompleted: true } found)
            {
                finding = null;
                (report, failure) = (found.IsCompletedSuccessfully ? found.Result : null, found.Exception?.InnerException?.Message);
                region.stringValue = report?.Best ?? region.stringValue;
            }
            var regions = new RegionList(region.stringValue, report);
            int chosen = EditorGUILayout.Popup("Region", regions.Selected, regions.Labels());
            if (chosen != regions.Selected)
            {
                region.stringValue = regions.IdAt(chosen);
            }
            if (GUILayout.Button(finding == null ? "Find Best Region" : "Measuring...") && finding == null)
            {
                finding = RegionList.FindAsync(((RelayPipe)target).Settings, (cancel ??= new CancellationTokenSource()).Token);
            }
            if (failure != null)
            {
                EditorGUILayout.HelpBox(failure, MessageType.Error);
            }
            string key = EditorGUILayout.PasswordField(new GUIContent("API Key (this editor)", "Kept in your editor preferences, and never in the prefab or a build."), ApiKey.InEditor);
            if (key != ApiKey.InEditor)
            {
                ApiKey.InEditor = key;
            }
        }

        // Unity calls this before a domain reload too, and the search's threads must be gone by then.
        private void OnDisable()
        {
            cancel?.Cancel();
            Task.WaitAny(new[] { finding ?? Task.CompletedTask }, TimeSpan.FromSeconds(3));
            cancel?.Dispose();
            (cancel, finding) = (null, null);
        }

        private SerializedProperty Setting(string field) => serializedObject.FindProperty($"settings.{field}");
    }
}
